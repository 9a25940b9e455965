//! The command line.

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use datafusion_hbase::HBaseSite;

use crate::output::Format;

const EXAMPLES: &str = "\
Examples:
  hbase-sql demo
  hbase-sql hbase+zk://zk1:2181,zk2:2181
  hbase-sql hbase://server:16020 -c 'SELECT count(*) FROM shop.orders'
  hbase-sql infer hbase+thrift://gateway:9090/shop:orders > orders.sql
  hbase-sql -f orders.sql -c 'SELECT * FROM orders' --format csv";

/// SQL over Apache HBase tables and snapshots.
///
/// With no -c or -f, it is a shell on a terminal, and otherwise reads standard input.
#[derive(Debug, Parser)]
#[command(name = "hbase-sql", version, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub queries: Queries,
    /// How to print results
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// Run queries on this Ballista scheduler and its executors
    #[cfg(feature = "ballista")]
    #[arg(long, value_name = "df://HOST:PORT")]
    pub cluster: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Start a throw-away HBase, load sample tables and run a tour
    Demo(Demo),
    /// Start a throw-away HBase, print its URLs and run until interrupted
    Sandbox {
        /// Require Kerberos, offer TLS and switch access control on
        #[arg(long)]
        secure: bool,
    },
    /// Time a query at several partition counts and strategies, and compare
    Sweep(Box<crate::sweep::Arguments>),
    /// Sample a table, and print a CREATE EXTERNAL TABLE for it
    Infer {
        /// URL/TABLE, ROOT/.hbase-snapshot/NAME, or a table on the cluster of an hbase-site.xml
        table: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// Plan the queries of --cluster clients, and run until interrupted
    #[cfg(feature = "ballista")]
    Scheduler(crate::cluster::SchedulerArguments),
    /// Work for a scheduler, and run until interrupted
    #[cfg(feature = "ballista")]
    Executor(crate::cluster::ExecutorArguments),
}

#[derive(Debug, Args)]
pub struct Demo {
    /// How many orders to load
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(1..=5_000_000))]
    pub rows: u32,
    /// The namespace of the sample tables
    #[arg(long, default_value = "shop")]
    pub namespace: String,
}

#[derive(Debug, Args)]
pub struct Queries {
    /// A cluster whose tables to offer (hbase://, hbase+zk:// or hbase+thrift://), or a root
    /// directory whose snapshots to offer
    #[arg(value_name = "URL", conflicts_with = "hbase_site")]
    pub location: Option<String>,
    /// Run these statements; may be repeated and mixed with -f
    #[arg(short = 'c', long = "command", value_name = "SQL")]
    #[arg(allow_hyphen_values = true)]
    sql: Vec<String>,
    /// Run this file's statements; - is standard input
    #[arg(short = 'f', long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Every -c and -f, in the order given.
    #[arg(skip)]
    pub inputs: Vec<Input>,
    /// Refuse every write to HBase
    #[arg(long)]
    pub read_only: bool,
    /// Run this first, in place of hbase-sql/init.sql in the configuration directory
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// Run no start-up file
    #[arg(long, conflicts_with = "init")]
    no_init: bool,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Clone, Debug)]
pub enum Input {
    Sql(String),
    File(PathBuf),
}

#[derive(Debug, Args)]
pub struct Connection {
    /// Reach the cluster that this file describes [default: $HBASE_CONF_DIR/hbase-site.xml]
    #[arg(long, value_name = "FILE")]
    pub hbase_site: Option<PathBuf>,
    /// An option for reaching the cluster or the files, as in OPTIONS; may be repeated
    #[arg(short = 'o', long = "option", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub options: Vec<(String, String)>,
}

impl Arguments {
    pub fn read() -> Self {
        let matches = Self::command().get_matches();
        let mut arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let (queries, matches) = match (&mut arguments.command, matches.subcommand()) {
            (Some(Command::Sweep(sweep)), Some((_, matches))) => (&mut sweep.set_up, matches),
            _ => (&mut arguments.queries, &matches),
        };
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let mut inputs: Vec<_> = (places("sql").zip(queries.sql.drain(..).map(Input::Sql)))
            .chain(places("files").zip(queries.files.drain(..).map(Input::File)))
            .collect();
        inputs.sort_by_key(|(place, _)| *place);
        queries.inputs = inputs.into_iter().map(|(_, input)| input).collect();
        arguments
    }
}

impl Queries {
    pub fn start_up_file(&self) -> Option<PathBuf> {
        let usual = || Some(dirs::config_dir()?.join("hbase-sql/init.sql"));
        (self.init.clone()).or_else(|| usual().filter(|path| !self.no_init && path.exists()))
    }
}

impl Connection {
    pub fn site(&self) -> datafusion_hbase::Result<Option<HBaseSite>> {
        match &self.hbase_site {
            Some(path) => HBaseSite::read(path).map(Some),
            None => HBaseSite::from_environment(),
        }
    }

    /// The file's options, and then those of the command line, which win.
    pub fn over(&self, site: &HBaseSite) -> Vec<(String, String)> {
        [site.options(), &self.options].concat()
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
