//! One job on the cluster. Dropping it cancels the job, or removes its results.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use ballista_core::execution_plans::DistributedQueryExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{CancelJobParams, CleanJobDataParams};
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::protobuf::LogicalPlanNode;
use futures::StreamExt;
use tonic::transport::Channel;

use crate::ballista::failure;
use crate::ballista::shipped::Codec;
use crate::ballista::url::SchedulerUrl;
use crate::source::live::background;

const POLL: Duration = Duration::from_millis(10);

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

    pub(super) async fn submit(&self, plan: LogicalPlan, task: Arc<TaskContext>) -> Result<Job> {
        let config = task.session_config().ballista_config();
        let connect = async {
            let grpc = GrpcClientConfig::from(&config);
            create_grpc_client_endpoint(self.url.http(), Some(&grpc))?
                .connect()
                .await
        };
        let channel = connect
            .await
            .map_err(|cause| self.url.unreachable(&cause))?;
        let query = DistributedQueryExec::with_extension(
            self.url.http(),
            config,
            plan,
            self.codec.clone(),
            task.session_id(),
        );
        Ok(Job {
            batches: Some(query.execute(0, task)?),
            query: Arc::new(query),
            scheduler: SchedulerGrpcClient::new(channel),
            is_running: true,
        })
    }
}

pub(super) struct Job {
    pub(super) query: Arc<DistributedQueryExec<LogicalPlanNode>>,
    scheduler: SchedulerGrpcClient<Channel>,
    /// Absent only while it is dropped.
    batches: Option<SendableRecordBatchStream>,
    is_running: bool,
}

impl Job {
    /// The first batch comes when the whole job has ended.
    pub(super) async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batches) = &mut self.batches else {
            return Ok(None);
        };
        let next = batches.next().await;
        self.is_running = false;
        next.transpose().map_err(failure::unpack)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let (query, mut scheduler) = (self.query.clone(), self.scheduler.clone());
        let mut awaited = self.batches.take().filter(|_| self.is_running);
        // A scheduler that does not answer has lost the job too.
        background::spawn(async move {
            // The job's id comes with its first news, and that may take until it is planned.
            while let (None, Some(batches)) = (query.job_id(), &mut awaited) {
                if tokio::time::timeout(POLL, batches.next()).await.is_ok() {
                    awaited = None;
                }
            }
            let Some(job_id) = query.job_id().map(String::from) else {
                return;
            };
            if awaited.is_some() {
                let _ = scheduler
                    .cancel_job(CancelJobParams {
                        job_id: job_id.clone(),
                    })
                    .await;
            }
            let _ = scheduler
                .clean_job_data(CleanJobDataParams {
                    job_id,
                    remove_stage_ids: Vec::new(),
                })
                .await;
        });
    }
}
