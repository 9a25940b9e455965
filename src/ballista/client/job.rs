//! One job on the cluster. Dropping it cancels the job, or removes its results.

use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::{CleanJobDataParams, GetJobStatusParams};
use datafusion::common::exec_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tonic::transport::Endpoint;

use super::settings::ClusterSettings;
use crate::ballista::counted::counted;
use crate::ballista::shipped::Codec;
use crate::ballista::url::{SchedulerClient, SchedulerUrl};
use crate::ballista::{HEARTBEAT, SILENCE, failure, with_large_messages};
use crate::source::live::background;

/// How often a query may run, if it loses an executor each time.
const ATTEMPTS: usize = 4;

#[derive(Debug, Clone)]
pub(super) struct Connection {
    pub(super) url: SchedulerUrl,
    pub(super) codec: Arc<Codec>,
}

impl Connection {
    pub(super) fn new(url: SchedulerUrl) -> Self {
        let codec = Codec::new(Default::default());
        Self { url, codec }
    }

    /// Returns when the whole job has ended. Its rows can be fetched while the job is kept.
    pub(super) async fn run(
        &self,
        plan: LogicalPlan,
        config: SessionConfig,
        name: &str,
    ) -> Result<(Job, BoxStream<'static, Result<RecordBatch>>)> {
        let task = Arc::new(TaskContext::default().with_session_config(job_config(config, name)));
        let mut attempts = 1;
        let (mut job, first, rest) = loop {
            let job = self.job(plan.clone(), task.clone()).await?;
            let mut batches = job.query.execute(0, task.clone())?;
            match batches.try_next().await {
                Err(error) if failure::is_spoiled(&error) && attempts < ATTEMPTS => attempts += 1,
                first => break (job, first.map_err(failure::unpack)?, batches),
            }
        };
        let batches = stream::iter(first.map(Ok)).chain(rest.map_err(failure::unpack));
        let rows = job.result_rows().await.map_err(failure::unpack)?;
        Ok((job, counted(batches, rows).boxed()))
    }

    async fn job(&self, plan: LogicalPlan, task: Arc<TaskContext>) -> Result<Job> {
        let config = task.session_config().ballista_config();
        let scheduler = self.url.connect(&(&config).into()).await?;
        let (url, codec) = (self.url.http(), self.codec.clone());
        let query =
            DistributedQueryExec::with_extension(url, config, plan, codec, task.session_id());
        Ok(Job {
            query,
            scheduler,
            task,
        })
    }
}

fn job_config(session: SessionConfig, name: &str) -> SessionConfig {
    // A machine that has lost its power or its network closes no socket.
    let notice_silence = |endpoint: Endpoint| {
        Ok(endpoint
            .connect_timeout(SILENCE)
            .http2_keep_alive_interval(HEARTBEAT)
            .keep_alive_timeout(SILENCE)
            .keep_alive_while_idle(true))
    };
    with_large_messages(ClusterSettings::unwrap_in(session))
        .with_ballista_job_name(name)
        .with_ballista_override_create_grpc_client_endpoint(Arc::new(notice_silence))
}

pub(super) struct Job {
    query: DistributedQueryExec<LogicalPlanNode>,
    scheduler: SchedulerClient,
    task: Arc<TaskContext>,
}

impl Job {
    /// Its stages, with their metrics.
    pub(super) async fn describe(&self) -> Result<String> {
        (self
            .query
            .explain_executed_plan(self.task.session_config(), true))
        .await
    }

    async fn result_rows(&mut self) -> Result<i64> {
        let job_id = self.query.job_id().map(Into::into).unwrap_or_default();
        let reply = self
            .scheduler
            .get_job_status(GetJobStatusParams { job_id })
            .await;
        let reply = reply.map_err(|status| DataFusionError::External(status.into()))?;
        let Some(Status::Successful(job)) = reply.into_inner().status.and_then(|job| job.status)
        else {
            return exec_err!("the scheduler has forgotten the job");
        };
        let files = job.partition_location.iter();
        Ok(files
            .filter_map(|file| Some(file.partition_stats.as_ref()?.num_rows))
            .sum())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // It may have no id while it runs. The scheduler then cancels it, as our call is closed.
        let Some(id) = self.query.job_id() else {
            return;
        };
        let whole_job = CleanJobDataParams {
            job_id: id.into(),
            remove_stage_ids: Vec::new(),
        };
        let mut scheduler = self.scheduler.clone();
        // If this fails, the executors remove the files later.
        background::spawn(async move { drop(scheduler.clean_job_data(whole_job).await) });
    }
}
