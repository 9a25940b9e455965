//! `hbase-sql`: SQL over HBase from the command line.

mod arguments;
#[cfg(feature = "ballista")]
mod cluster;
mod demo;
mod export;
mod failure;
mod interrupt;
mod namespaces;
mod output;
mod progress;
mod script;
mod session;
mod shell;
mod sweep;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use datafusion_hbase::{Escaped, HBaseCatalog, HBaseSite};
use tracing_subscriber::EnvFilter;

use arguments::{Arguments, Command, Connection, Input, Queries};
use failure::{Failure, Result};
use interrupt::Runner;
use output::Format;
use session::Session;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::read();
    if std::env::var_os(EnvFilter::DEFAULT_ENV).is_some() {
        tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::from_default_env())
            .with_ansi(io::stderr().is_terminal())
            .with_writer(io::stderr)
            .init();
    }
    let outcome = Runner::start().and_then(|runner| {
        let outcome = run(arguments, &runner);
        runner.shut_down();
        // Dropping the runtime would wait for a name look-up that nobody needs any more.
        std::mem::forget(runner);
        outcome
    });
    outcome.map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS)
}

fn run(arguments: Arguments, runner: &Runner) -> Result<()> {
    match &arguments.command {
        None => query(&arguments, runner),
        Some(Command::Demo(demo)) => demo::tour(demo, runner),
        Some(Command::Sandbox { secure }) => demo::sandbox(*secure, runner),
        Some(Command::Sweep(sweep)) => {
            let mut session = Session::new(runner, Format::default(), sweep.set_up.read_only);
            open(&mut session, &sweep.set_up, false)?;
            session.quietly(|session| run_inputs(session, &sweep.set_up))?;
            sweep::run(sweep, &session)
        }
        Some(Command::Infer { table, connection }) => infer(table, connection, runner),
        #[cfg(feature = "ballista")]
        Some(Command::Scheduler(scheduler)) => cluster::scheduler(scheduler, runner),
        #[cfg(feature = "ballista")]
        Some(Command::Executor(executor)) => cluster::executor(executor, runner),
    }
}

fn query(arguments: &Arguments, runner: &Runner) -> Result<()> {
    let queries = &arguments.queries;
    let interactive = queries.inputs.is_empty() && io::stdin().is_terminal();
    let mut session = Session::new(runner, arguments.format, queries.read_only);
    #[cfg(feature = "ballista")]
    if let Some(scheduler) = &arguments.cluster {
        datafusion_hbase::ballista::attach(&session.context, scheduler)?;
    }
    open(&mut session, queries, interactive)?;
    if interactive {
        return shell::run(&mut session);
    }
    if queries.inputs.is_empty() {
        return script::run_standard_input(&mut session);
    }
    run_inputs(&mut session, queries)
}

/// Offers the cluster's tables, and runs the start-up file.
fn open(session: &mut Session, queries: &Queries, interactive: bool) -> Result<()> {
    let connection = &queries.connection;
    if let Some(location) = &queries.location {
        session.attach(HBaseCatalog::new(location, connection.options.clone())?);
    } else {
        match connection.site() {
            Ok(Some(site)) => {
                session.attach(HBaseCatalog::new(site.url(), connection.over(&site))?);
            }
            Ok(None) if connection.options.is_empty() => {}
            Ok(None) => return Err(Failure::new("--option needs a URL or an hbase-site.xml")),
            // The environment's cluster may have nothing to do with these statements.
            Err(error) if connection.hbase_site.is_none() => {
                output::note(format_args!("Ignoring {}: {error}", HBaseSite::VARIABLE));
            }
            Err(error) => return Err(error.into()),
        }
    }

    if let Some(path) = queries.start_up_file() {
        match session.quietly(|session| script::run_file(session, &path)) {
            Err(failure) if interactive => drop(failure.report()),
            outcome => outcome?,
        }
    }
    Ok(())
}

fn run_inputs(session: &mut Session, queries: &Queries) -> Result<()> {
    queries.inputs.iter().try_for_each(|input| match input {
        Input::Sql(sql) => script::run_text(session, sql),
        Input::File(path) => script::run_file(session, path),
    })
}

fn infer(table: &str, connection: &Connection, runner: &Runner) -> Result<()> {
    let (location, options) = if table.contains('/') {
        if connection.hbase_site.is_some() {
            return Err(Failure::new(
                "with --hbase-site, give only the table's name",
            ));
        }
        (table.to_owned(), connection.options.clone())
    } else {
        let site = connection.site()?.ok_or_else(|| {
            Failure::new(format!(
                "where is '{}'? Write URL/TABLE, give --hbase-site, or set {}",
                Escaped(table.as_bytes()),
                HBaseSite::VARIABLE
            ))
        })?;
        (format!("{}/{table}", site.url()), connection.over(&site))
    };
    let definition =
        runner.run(async { Ok(datafusion_hbase::infer(&location, options).await?) })?;
    Ok(io::stdout().write_all(definition.as_bytes())?)
}
