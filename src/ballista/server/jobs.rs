//! Ends a job whose client has gone, or whose result cannot be trusted. Ballista would let the
//! first scan to its end, and a waiting client may learn the job's id only with the results.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::JobStatus;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::{JobId, JobStatusSubscriber};
use ballista_scheduler::cluster::memory::InMemoryJobState;
use ballista_scheduler::cluster::{JobState, JobStateEventStream};
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use datafusion::prelude::{SessionConfig, SessionContext};
use tokio::sync::mpsc;

use super::audit;
use crate::ballista::failure;

/// A job that has only just been planned cannot be cancelled yet.
const REPEAT: Duration = Duration::from_secs(1);

pub(super) struct WatchedJobs {
    jobs: Arc<InMemoryJobState>,
    cancel: mpsc::UnboundedSender<JobId>,
}

impl WatchedJobs {
    pub(super) fn new(jobs: InMemoryJobState, cancel: mpsc::UnboundedSender<JobId>) -> Self {
        let jobs = Arc::new(jobs);
        Self { jobs, cancel }
    }
}

#[async_trait]
impl JobState for WatchedJobs {
    async fn submit_job(
        &self,
        id: JobId,
        graph: &ExecutionGraphBox,
        client: Option<JobStatusSubscriber>,
    ) -> Result<()> {
        self.jobs
            .submit_job(id.clone(), graph, client.clone())
            .await?;
        let Some(client) = client else { return Ok(()) };
        let (jobs, cancel) = (self.jobs.clone(), self.cancel.clone());
        tokio::spawn(async move {
            client.closed().await;
            while let Ok(Some(job)) = jobs.get_job_status(&id).await
                && matches!(job.status, Some(Status::Queued(_) | Status::Running(_)))
                && cancel.send(id.clone()).is_ok()
            {
                tokio::time::sleep(REPEAT).await;
            }
        });
        Ok(())
    }

    fn accept_job(&self, id: &JobId, name: &str, queued_at: u64) -> Result<()> {
        self.jobs.accept_job(id, name, queued_at)
    }

    fn pending_job_number(&self) -> usize {
        self.jobs.pending_job_number()
    }

    async fn get_jobs(&self) -> Result<HashSet<JobId>> {
        self.jobs.get_jobs().await
    }

    async fn get_all_jobs(&self) -> Result<HashSet<JobId>> {
        self.jobs.get_all_jobs().await
    }

    async fn get_job_status(&self, id: &JobId) -> Result<Option<JobStatus>> {
        self.jobs.get_job_status(id).await
    }

    async fn get_execution_graph(&self, id: &JobId) -> Result<Option<ExecutionGraphBox>> {
        self.jobs.get_execution_graph(id).await
    }

    async fn save_job(&self, id: &JobId, graph: &ExecutionGraphBox) -> Result<()> {
        let is_spoiled = match graph.status().status {
            Some(Status::Failed(_)) => audit::has_restarted_a_reader(graph),
            Some(Status::Successful(_)) => !audit::is_sound(graph).await,
            _ => false,
        };
        if !is_spoiled {
            return self.jobs.save_job(id, graph).await;
        }
        let mut failed = graph.cloned();
        failed.fail_job(failure::spoiled());
        self.jobs.save_job(id, &failed).await
    }

    async fn fail_unscheduled_job(&self, id: &JobId, reason: String) -> Result<()> {
        self.jobs.fail_unscheduled_job(id, reason).await
    }

    async fn remove_job(&self, id: &JobId) -> Result<()> {
        self.jobs.remove_job(id).await
    }

    async fn try_acquire_job(&self, id: &JobId) -> Result<Option<ExecutionGraphBox>> {
        self.jobs.try_acquire_job(id).await
    }

    async fn job_state_events(&self) -> Result<JobStateEventStream> {
        self.jobs.job_state_events().await
    }

    async fn create_or_update_session(
        &self,
        id: &str,
        config: &SessionConfig,
    ) -> Result<Arc<SessionContext>> {
        self.jobs.create_or_update_session(id, config).await
    }

    async fn remove_session(&self, id: &str) -> Result<()> {
        self.jobs.remove_session(id).await
    }

    fn produce_config(&self) -> SessionConfig {
        self.jobs.produce_config()
    }
}
