//! The process that runs tasks.

use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::num::NonZeroUsize;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::utils::GrpcClientConfig;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::metrics::ExecutorMetricCollectionPolicy;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use tempfile::TempDir;
use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::stage::Engine;
use super::tasks::Tasks;
use crate::ballista::url::{SchedulerClient, SchedulerUrl};
use crate::ballista::{HEARTBEAT, MAX_MESSAGE_BYTES};
use crate::error::{Error, ErrorKind, Result};
use crate::source::live::background;

/// How long a scheduler that was started at the same moment may take to listen.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(10);
/// After this long, it leaves the scheduler to notice the missing heartbeats.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);
/// After this long, the files of a job whose client was killed are removed.
const FILE_SECONDS: u64 = 24 * 3600;
const SWEEP_SECONDS: u64 = 600;
const SUBDIRECTORIES: [&str; 2] = ["stages", "spills"];
const POLL: Duration = Duration::from_millis(20);

/// Where an [`Executor`] listens, and what it may use.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ExecutorConfig {
    /// By default, loopback.
    pub bind: IpAddr,
    /// The name by which clients and other executors reach it. By default, its address.
    pub advertise: Option<String>,
    /// For clients and other executors, which fetch rows. The default, 0, takes a free port.
    pub port: u16,
    /// For the scheduler. The default, 0, takes a free port.
    pub control_port: u16,
    /// How many partitions it runs at once. By default, the machine's cores.
    pub cores: Option<NonZeroUsize>,
    /// Where it makes a private directory for rows between stages. By default, the system's.
    pub work_dir: PathBuf,
}

impl Default for ExecutorConfig {
    fn default() -> Self {
        Self {
            bind: Ipv4Addr::LOCALHOST.into(),
            advertise: None,
            port: 0,
            control_port: 0,
            cores: None,
            work_dir: std::env::temp_dir(),
        }
    }
}

/// A running executor, of which a process has one. It also stops on SIGINT and SIGTERM.
///
/// Dropping it hands its tasks back, removes its files and closes its ports, which
/// [`shutdown`](crate::shutdown) awaits.
#[derive(Debug)]
pub struct Executor {
    scheduler: SchedulerUrl,
    service: JoinHandle<ballista_core::error::Result<()>>,
    /// Until it is dropped.
    member: Option<Member>,
}

#[derive(Debug)]
struct Member {
    id: String,
    scheduler: SchedulerClient,
    tasks: Arc<Tasks>,
    directory: TempDir,
    _services: Services,
}

/// A runtime for Ballista's servers and heartbeats, which end only with their runtime.
#[derive(Debug)]
struct Services(Option<Runtime>);

impl Executor {
    /// Returns when it has joined the scheduler at `df://host:port`. It reads HBase with `options`
    /// as its credentials. Those are the options of `CREATE EXTERNAL TABLE`.
    pub async fn start(
        scheduler: &str,
        config: ExecutorConfig,
        options: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let scheduler: SchedulerUrl = scheduler.parse()?;
        let codec = super::codec(options)?;
        let directory = private_directory(&config)?;
        let endpoint = scheduler.endpoint(&GrpcClientConfig::default())?;
        let deadline = Instant::now() + SCHEDULER_PATIENCE;
        let client = loop {
            match scheduler.connect(&GrpcClientConfig::default()).await {
                Err(_) if Instant::now() < deadline => sleep(10 * POLL).await,
                outcome => break outcome?,
            }
        };
        let (services, runtime) = Services::start()?;

        let [port, grpc_port] = free_ports(&config)?;
        let host = match config.bind {
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => format!("[{address}]"),
        };
        let [stages, spills] = SUBDIRECTORIES.map(|name| directory.path().join(name));
        let tasks = Arc::new(Tasks::new(client.clone(), stages.clone(), runtime.clone()));
        let process = ExecutorProcessConfig {
            // With neither, the scheduler takes the address that it sees.
            external_host: (config.advertise)
                .or_else(|| (!config.bind.is_unspecified()).then(|| host.clone())),
            bind_host: host,
            port,
            grpc_port,
            scheduler_host: scheduler.host.clone(),
            scheduler_port: scheduler.port,
            // The scheduler names itself in each task, but cannot know how it is reached from here.
            override_create_grpc_client_endpoint: Some(Arc::new(move |_| Ok(endpoint.clone()))),
            vcores: config.cores.map_or(0, NonZeroUsize::get),
            work_dir: Some(stages.display().to_string()),
            job_data_ttl_seconds: FILE_SECONDS,
            job_data_clean_up_interval_seconds: SWEEP_SECONDS,
            executor_heartbeat_interval_seconds: HEARTBEAT.as_secs(),
            metric_collection_policy: ExecutorMetricCollectionPolicy::Off,
            grpc_max_decoding_message_size: MAX_MESSAGE_BYTES,
            grpc_max_encoding_message_size: MAX_MESSAGE_BYTES,
            override_execution_engine: Some(Arc::new(Engine::new(tasks.clone()))),
            override_function_registry: Some(Arc::new(BallistaFunctionRegistry::from(
                crate::ballista::functions(),
            ))),
            override_runtime_producer: Some(Arc::new(move |_| {
                super::runtime(RuntimeEnvBuilder::new().with_temp_file_path(&spills))
            })),
            override_config_producer: Some(Arc::new(super::base_config)),
            override_logical_codec: Some(codec.clone()),
            override_physical_codec: Some(codec),
            ..ExecutorProcessConfig::default()
        };
        let health = process.health.clone();
        let mut executor = Self {
            scheduler,
            member: Some(Member {
                id: process.executor_id.clone(),
                scheduler: client,
                tasks,
                directory,
                _services: services,
            }),
            service: runtime.spawn(start_executor_process(process.into())),
        };
        while !health.is_ready() {
            tokio::select! {
                error = executor.failure() => {
                    let message = "cannot join; the scheduler must be able to call back, so check the URL, --bind and --advertise";
                    return Err(error.context(message));
                }
                () = sleep(POLL) => {}
            }
        }
        Ok(executor)
    }

    /// Serves until it fails, or has lost its scheduler.
    pub async fn run(mut self) -> Error {
        self.failure().await
    }

    async fn failure(&mut self) -> Error {
        let message = format!("the executor of {} has stopped", self.scheduler);
        let stopped = Error::new(ErrorKind::Unavailable, message);
        match (&mut self.service).await {
            Ok(Ok(())) => {
                stopped.caused_by("the scheduler has gone, or has given it up; start it again")
            }
            Ok(Err(cause)) => stopped.caused_by(cause),
            Err(cause) => stopped.caused_by(cause),
        }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        if let Some(member) = self.member.take() {
            background::spawn(member.leave());
        }
    }
}

impl Member {
    async fn leave(mut self) {
        let farewell = ExecutorStoppedParams {
            executor_id: self.id.clone(),
            reason: "it was stopped".into(),
        };
        let _ = timeout(FAREWELL_PATIENCE, self.scheduler.executor_stopped(farewell)).await;
        self.tasks.stop(self.directory.path()).await;
    }
}

impl Services {
    fn start() -> Result<(Self, Handle)> {
        let runtime = Runtime::new().map_err(|cause| {
            Error::new(ErrorKind::Unavailable, "cannot start an executor's threads")
                .caused_by(cause)
        })?;
        let handle = runtime.handle().clone();
        Ok((Self(Some(runtime)), handle))
    }
}

impl Drop for Services {
    fn drop(&mut self) {
        // Simply dropped, it would block, and so panic within another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Its files hold the tables' rows.
fn private_directory(config: &ExecutorConfig) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    let builder = builder
        .prefix("hbase-executor-")
        .permissions(PermissionsExt::from_mode(0o700));
    let make = || {
        let directory = builder.tempdir_in(&config.work_dir)?;
        for name in SUBDIRECTORIES {
            std::fs::create_dir(directory.path().join(name))?;
        }
        std::io::Result::Ok(directory)
    };
    make().map_err(|cause| {
        let parent = config.work_dir.display();
        Error::invalid(format!(
            "cannot make a directory in {parent}; choose another"
        ))
        .caused_by(cause)
    })
}

/// Ballista binds its ports itself, and would not report one that is taken.
fn free_ports(config: &ExecutorConfig) -> Result<[u16; 2]> {
    let claim = |port| {
        let listener = TcpListener::bind((config.bind, port));
        listener
            .and_then(|listener| Ok((listener.local_addr()?.port(), listener)))
            .map_err(|cause| {
                let message = format!(
                    "cannot listen at {} on port {port}; choose another",
                    config.bind
                );
                Error::invalid(message).caused_by(cause)
            })
    };
    let claimed = [claim(config.port)?, claim(config.control_port)?];
    Ok(claimed.map(|(port, _)| port))
}
