//! One job on the cluster. Dropping it cancels the job, or removes its results.

use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::config::BALLISTA_CLIENT_PULL;
use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::CleanJobDataParams;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::TryStreamExt;

use crate::ballista::failure;
use crate::ballista::shipped::Codec;
use crate::ballista::url::{SchedulerClient, SchedulerUrl};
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

    /// Returns when the whole job has ended.
    pub(super) async fn run(&self, plan: LogicalPlan, config: SessionConfig) -> Result<Job> {
        let mut attempts = 1;
        loop {
            let mut job = self.submit(plan.clone(), config.clone()).await?;
            match job.next().await {
                Err(error) if failure::is_spoiled(&error) && attempts < ATTEMPTS => attempts += 1,
                first => {
                    job.first = Some(first?);
                    return Ok(job);
                }
            }
        }
    }

    async fn submit(&self, plan: LogicalPlan, config: SessionConfig) -> Result<Job> {
        // The scheduler would not notice that a client which polls has gone.
        let config = config.set_bool(BALLISTA_CLIENT_PULL, false);
        let task = Arc::new(TaskContext::default().with_session_config(config));
        let config = task.session_config().ballista_config();
        let scheduler = self.url.connect(&(&config).into()).await?;
        let query = DistributedQueryExec::with_extension(
            self.url.http(),
            config,
            plan,
            self.codec.clone(),
            task.session_id(),
        );
        Ok(Job {
            batches: query.execute(0, task)?,
            first: None,
            query,
            scheduler,
        })
    }
}

pub(super) struct Job {
    pub(super) query: DistributedQueryExec<LogicalPlanNode>,
    scheduler: SchedulerClient,
    batches: SendableRecordBatchStream,
    /// What `next` gave when the job had ended.
    first: Option<Option<RecordBatch>>,
}

impl Job {
    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        match self.first.take() {
            Some(first) => Ok(first),
            None => self.batches.try_next().await.map_err(failure::unpack),
        }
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
