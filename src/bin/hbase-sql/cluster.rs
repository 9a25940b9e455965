//! `hbase-sql scheduler` and `hbase-sql executor`.

use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use datafusion_hbase::ballista::{Executor, ExecutorConfig, Scheduler};

use crate::arguments::Connection;
use crate::failure::Result;
use crate::interrupt::Runner;
use crate::output;

#[derive(Debug, Args)]
pub struct SchedulerArguments {
    /// The port for clients and executors; 0 takes a free one
    #[arg(long, default_value_t = 50050)]
    port: u16,
    #[command(flatten)]
    server: Server,
}

#[derive(Debug, Args)]
pub struct ExecutorArguments {
    /// The scheduler to join
    #[arg(
        long,
        value_name = "df://HOST:PORT",
        default_value = "df://127.0.0.1:50050"
    )]
    cluster: String,
    /// The name by which clients and other executors reach this one [default: its address]
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    /// The port for clients and other executors; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// The port for the scheduler; 0 takes a free one
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    control_port: u16,
    /// How many partitions to run at once [default: the machine's cores]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=4096))]
    cores: Option<u16>,
    /// Where to keep rows between stages [default: the temporary directory]
    #[arg(long, value_name = "DIRECTORY")]
    work_dir: Option<PathBuf>,
    #[command(flatten)]
    server: Server,
}

#[derive(Debug, Args)]
struct Server {
    /// The address to listen at. Whoever reaches it can read all that this process can
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    #[command(flatten)]
    connection: Connection,
}

impl Server {
    /// This process's own credentials.
    fn options(&self) -> Result<Vec<(String, String)>> {
        if !self.bind.is_loopback() {
            output::note("Ballista authenticates no one: keep this address on a trusted network.");
        }
        Ok(match self.connection.site()? {
            Some(site) => self.connection.over(&site),
            None => self.connection.options.clone(),
        })
    }
}

pub fn scheduler(arguments: &SchedulerArguments, runner: &Runner) -> Result<()> {
    let address = (arguments.server.bind, arguments.port).into();
    let options = arguments.server.options()?;
    runner.run(async {
        let scheduler = Scheduler::start(address, options).await?;
        output::note(format_args!("Listening at df://{}", scheduler.address()));
        Err(scheduler.run().await.into())
    })
}

pub fn executor(arguments: &ExecutorArguments, runner: &Runner) -> Result<()> {
    let mut config = ExecutorConfig::default();
    config.bind = arguments.server.bind;
    config.advertise.clone_from(&arguments.advertise);
    config.port = arguments.port;
    config.control_port = arguments.control_port;
    config.cores = arguments
        .cores
        .and_then(|cores| NonZeroUsize::new(cores.into()));
    config.work_dir = arguments.work_dir.clone().unwrap_or(config.work_dir);
    let options = arguments.server.options()?;
    runner.run(async {
        let executor = Executor::start(&arguments.cluster, config, options).await?;
        output::note(format_args!("Joined {}", arguments.cluster));
        Err(executor.run().await.into())
    })
}
