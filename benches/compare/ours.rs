//! This crate as a contender.

use std::process::{Command, Stdio};
use std::time::Instant;

use datafusion_hbase::HBaseScanExec;
use datafusion_hbase::datafusion::physical_plan::collect;
use datafusion_hbase::datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion_hbase::datafusion::prelude::SessionContext;
use datafusion_hbase::sandbox::Security;
use datafusion_hbase::sweep::{Run, Setting};
use tokio::runtime::Runtime;

use crate::Result;
use crate::ballista::Ballista;
use crate::bench::{Bench, Case, Route, SLOW_HOST};
use crate::contender::{Contender, Runner, Sample, Usage};
use crate::front_ends;

/// The default of `hbase.max_calls_per_server`.
const CALLS_PER_SERVER: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Via {
    Native,
    Thrift,
    Snapshot,
    /// A copy of the snapshot: a name for it, and its location.
    Elsewhere(&'static str, String),
}

/// How the SQL is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interface {
    Rust,
    /// A new process for each run.
    Shell,
    Python,
    /// Python, with the result as a DataFrame.
    Pandas,
    /// From Rust, on a scheduler and two executors that share the workers.
    Ballista,
}

/// SQL through DataFusion, with default settings except for those given.
#[derive(Clone, Debug)]
pub struct Ours {
    via: Via,
    interface: Interface,
    workers: Option<usize>,
    statements: Vec<String>,
    notes: Vec<String>,
    options: Vec<(&'static str, String)>,
    discards: bool,
    isolated: bool,
}

impl Ours {
    pub fn via(via: Via) -> Self {
        Self {
            via,
            interface: Interface::Rust,
            workers: None,
            statements: Vec::new(),
            notes: Vec::new(),
            options: Vec::new(),
            discards: false,
            isolated: false,
        }
    }

    pub fn native() -> Self {
        Self::via(Via::Native)
    }

    pub fn through(self, interface: Interface) -> Self {
        match interface {
            Interface::Rust => self,
            _ => Self { interface, ..self }.note(format!("through {interface:?}")),
        }
    }

    /// Runs a statement first, and says so in the label.
    pub fn with(mut self, note: impl ToString, statement: impl ToString) -> Self {
        self.statements.push(statement.to_string());
        self.note(note)
    }

    /// Adds options to the table's definition.
    pub fn options(mut self, options: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        self.options.extend(options);
        self
    }

    /// Adds to the label.
    pub fn note(mut self, note: impl ToString) -> Self {
        self.notes.push(note.to_string());
        self
    }

    pub fn workers(self, count: usize) -> Self {
        self.setting(Setting {
            strategy: Default::default(),
            partitions: Some(count),
        })
    }

    /// More than eight workers also raise the cap on calls to one server.
    pub fn setting(mut self, setting: Setting) -> Self {
        self.workers = setting.partitions;
        self.notes.push(setting.to_string());
        self.statements.extend(setting.statements());
        if let Some(count) = setting.partitions.filter(|&count| count > CALLS_PER_SERVER) {
            self.statements
                .push(format!("SET hbase.max_calls_per_server = {count}"));
        }
        self
    }

    /// The ceiling: the same requests, with the replies discarded.
    pub fn discarding(mut self) -> Self {
        self.notes.push("replies discarded".to_owned());
        Self {
            discards: true,
            ..self
        }
    }

    /// Makes each run in a new process, whose peak memory is then that of the query.
    pub fn isolated(self) -> Self {
        Self {
            isolated: true,
            ..self
        }
    }

    fn on_ballista<'a>(
        &self,
        bench: &'a Bench,
        case: &'a Case,
        mut set_up: Vec<String>,
    ) -> Result<Runner<'a>> {
        let cores = self.workers.unwrap_or(bench.threads).div_ceil(2);
        let cluster = Ballista::start(&[cores; 2], |command| {
            command.args(
                (case.route == Route::Slow).then(|| format!("-ohbase.host_map=*={SLOW_HOST}")),
            );
        });
        set_up.retain(|statement| !statement.starts_with("SET hbase.partitions"));
        let session = connect(&bench.runtime, &set_up)?;
        datafusion_hbase::ballista::attach(&session, &cluster.url)?;
        Ok(Box::new(move || {
            let _running = &cluster;
            measure(&bench.runtime, &session, &case.sql, bench.arguments.explain)
        }))
    }

    fn set_up(&self, bench: &Bench, case: &Case) -> Vec<String> {
        let (sandbox, name) = (&bench.sandbox, case.data.name());
        let is_slow = case.route == Route::Slow;
        let live = |url: String| match is_slow {
            true => format!(
                "{}/{name}",
                url.replace("127.0.0.1", &SLOW_HOST.to_string())
            ),
            false => format!("{url}/{name}"),
        };
        let mut options = self.options.clone();
        let location = match &self.via {
            Via::Native => {
                options.extend(is_slow.then(|| ("hbase.host_map", format!("*={SLOW_HOST}"))));
                live(sandbox.native_url())
            }
            Via::Thrift => live(sandbox.thrift_url()),
            Via::Snapshot => sandbox.snapshot_url(&name),
            Via::Elsewhere(_, location) => location.clone(),
        };
        let definition = case.layout.definition("t", &location, &options);
        let overrides = bench
            .arguments
            .set
            .iter()
            .map(|setting| format!("SET {setting}"));
        [definition]
            .into_iter()
            .chain(self.statements.clone())
            .chain(overrides)
            .collect()
    }
}

impl Contender for Ours {
    fn label(&self) -> String {
        let via = match &self.via {
            Via::Native => "native",
            Via::Thrift => "Thrift",
            Via::Snapshot => "snapshot",
            Via::Elsewhere(name, ..) => name,
        };
        let notes: String = self.notes.iter().map(|note| format!(", {note}")).collect();
        format!("datafusion-hbase, {via}{notes}")
    }

    fn is_ours(&self) -> bool {
        true
    }

    fn prepare<'a>(&'a self, bench: &'a Bench, case: &'a Case) -> Result<Runner<'a>> {
        if matches!(self.via, Via::Native | Via::Thrift) {
            let plain = Self {
                options: self.options.clone(),
                isolated: bench.sandbox.security().is_some(),
                ..Self::via(self.via.clone())
            };
            bench.warm_up(case, &plain, &format!("{plain:?} {}", case.sql))?;
        }
        let set_up = self.set_up(bench, case);
        match self.interface {
            Interface::Rust => {}
            Interface::Shell => {
                let script = format!("{};{}", set_up.join(";"), case.sql);
                let command = [
                    env!("CARGO_BIN_EXE_hbase-sql"),
                    "--no-init",
                    "--format=csv",
                    "-c",
                    &script,
                ];
                return Ok(front_ends::process(command.map(String::from).into()));
            }
            Interface::Python | Interface::Pandas => {
                let job = format!("{:?}", self.interface).to_lowercase();
                return front_ends::python(&[vec![job, case.sql.clone()], set_up].concat());
            }
            Interface::Ballista => return self.on_ballista(bench, case, set_up),
        }
        if self.isolated {
            let job = serde_json::to_string(&(set_up, &case.sql))?;
            return Ok(Box::new(move || {
                let mut worker = Command::new(std::env::current_exe()?);
                let kerberos = bench.sandbox.security().map(Security::environment);
                let output = worker
                    .envs(kerberos.into_iter().flatten())
                    .args(["--worker", &job])
                    .stderr(Stdio::inherit())
                    .output()?;
                Ok(serde_json::from_slice(&output.stdout)?)
            }));
        }
        let session = connect(&bench.runtime, &set_up)?;
        Ok(Box::new(move || match self.discards {
            true => Usage(std::process::id())
                .around(|| bench.runtime.block_on(discard(&session, &case.sql))),
            false => measure(&bench.runtime, &session, &case.sql, bench.arguments.explain),
        }))
    }
}

/// The other end of an isolated run.
pub fn work(job: &str) -> Result<()> {
    let (set_up, query): (Vec<String>, String) = serde_json::from_str(job)?;
    let runtime = Runtime::new()?;
    let sample = measure(&runtime, &connect(&runtime, &set_up)?, &query, false)?;
    println!("{}", serde_json::to_string(&sample)?);
    Ok(())
}

pub fn connect(runtime: &Runtime, statements: &[String]) -> Result<SessionContext> {
    let session = datafusion_hbase::session_context(Default::default());
    for statement in statements {
        runtime.block_on(session.sql(statement))?;
    }
    Ok(session)
}

fn measure(
    runtime: &Runtime,
    session: &SessionContext,
    query: &str,
    explain: bool,
) -> Result<Sample> {
    Usage(std::process::id()).around(|| {
        let (run, plan) = runtime.block_on(Run::measure(session, query))?;
        if explain {
            eprint!(
                "{}",
                DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false)
            );
        }
        Ok(Sample {
            seconds: run.seconds,
            answer: Some(run.answer.to_string()),
            planning_seconds: run.planning_seconds,
            splits: run.splits(),
            imbalance: run.imbalance(),
            ..Sample::default()
        })
    })
}

async fn discard(session: &SessionContext, query: &str) -> Result<Sample> {
    let start = Instant::now();
    let plan = session.sql(query).await?.create_physical_plan().await?;
    for scan in HBaseScanExec::find_in(&plan) {
        collect(scan.discarding_cells(), session.task_ctx()).await?;
    }
    Ok(Sample {
        seconds: start.elapsed().as_secs_f64(),
        ..Sample::default()
    })
}
