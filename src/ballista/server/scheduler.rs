//! The process that plans queries, and hands their tasks to the executors.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use ballista_scheduler::cluster::memory::{InMemoryClusterState, InMemoryJobState};
use ballista_scheduler::cluster::{BallistaCluster, ClusterState};
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::common::runtime::SpawnedTask;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use futures::FutureExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::mpsc;

use super::cores::CountedCores;
use super::jobs::WatchedJobs;
use super::session;
use crate::ballista::{MAX_MESSAGE_BYTES, SILENCE, failure};
use crate::error::{Error, ErrorKind, Result};

const FINISHED_JOB_SECONDS: u64 = 60;

/// A running scheduler. Dropping it closes its port.
#[derive(Debug)]
pub struct Scheduler {
    address: SocketAddr,
    service: SpawnedTask<ballista_core::error::Result<()>>,
}

impl Scheduler {
    /// Listens at `address`; port 0 takes a free one. It reads HBase to plan splits, with
    /// `options` as its credentials. Those are the options of `CREATE EXTERNAL TABLE`.
    pub async fn start(
        address: SocketAddr,
        options: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let codec = super::codec(options)?;
        let cannot_listen = |cause| {
            let message = format!("cannot listen at {address}; choose another address or port");
            Error::invalid(message).caused_by(cause)
        };
        let listener = listen(address).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let executors = Arc::new(InMemoryClusterState::default());
        let (cancel, mut to_cancel) = mpsc::unbounded_channel();
        let cores = CountedCores {
            executors: executors.clone(),
            cancel: cancel.clone(),
        };
        let config = SchedulerConfig {
            bind_port: address.port(),
            task_distribution: TaskDistributionPolicy::Custom(Arc::new(cores)),
            executor_timeout_seconds: SILENCE.as_secs(),
            no_executors_grace_period_seconds: SILENCE.as_secs(),
            expire_dead_executor_interval_seconds: 1,
            // Never: a client may read for long, and then removes its results.
            finished_job_data_clean_up_interval_seconds: 0,
            finished_job_state_clean_up_interval_seconds: FINISHED_JOB_SECONDS,
            grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
            grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
            grpc_client_max_message_size: MAX_MESSAGE_BYTES,
            override_logical_codec: Some(codec.clone()),
            override_physical_codec: Some(codec),
            ..SchedulerConfig::default()
        };
        let members = executors.clone();
        let jobs = InMemoryJobState::new(
            config.scheduler_id.clone(),
            Arc::new(move |config| {
                let executors = members.registered_executor_metadata().now_or_never();
                session::state(config, &executors.unwrap_or_default())
                    .map_err(|error| failure::pack(error, "the scheduler"))
            }),
            Arc::new(super::base_config),
        );
        let jobs = WatchedJobs::new(jobs, cancel);
        let cluster = BallistaCluster::new(executors, Arc::new(jobs));
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config.into());
        let scheduler = scheduler.await.map_err(stopped)?;
        let service = SpawnedTask::spawn(async move {
            let mut serving = pin!(start_grpc_service_with_listener(
                listener,
                scheduler.clone()
            ));
            loop {
                tokio::select! {
                    outcome = &mut serving => return outcome,
                    Some(job) = to_cancel.recv() => scheduler.cancel_job(job).await?,
                }
            }
        });
        Ok(Self { address, service })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until it fails.
    pub async fn run(self) -> Error {
        match self.service.join_unwind().await {
            Ok(Ok(())) => stopped("its port was closed"),
            Ok(Err(cause)) => stopped(cause),
            Err(cause) => stopped(cause),
        }
    }
}

fn stopped(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::new(ErrorKind::Unavailable, "the scheduler has stopped").caused_by(cause)
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    // Connections inherit it. Without it, each of a query's small messages may wait 40 ms.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}
