//! Times this crate and its alternatives on one real HBase: see `docs/performance.md`.

#[allow(dead_code)]
#[path = "../../tests/hbase/support/ballista.rs"]
mod ballista;
mod bench;
mod contender;
mod data;
mod front_ends;
mod ours;
mod peers;
mod report;
mod sections;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};
use datafusion_hbase::sandbox::Sandbox;

use bench::{Bench, REPEATS, SECONDS_EACH, SERVER_HEAP_MIB};
use report::{Report, TARGETS_HEADER};
use sections::SECTIONS;

/// The allocator of `hbase-sql`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

const FULL_ROWS: u64 = 5_000_000;

/// Times datafusion-hbase and its alternatives on one real HBase.
#[derive(Clone, Parser)]
#[command(bin_name = "cargo bench --bench compare --")]
pub struct Arguments {
    /// The sections to run [default: all]
    #[arg(value_parser = section_names())]
    sections: Vec<String>,
    /// Rows of the large tables; the others are in proportion
    #[arg(long, default_value_t = FULL_ROWS, value_parser = clap::value_parser!(u64).range(10_000..))]
    rows: u64,
    /// Runs of each contender [default: 3, or fewer of a slow one]
    #[arg(long)]
    repeats: Option<usize>,
    /// Leave out the peers
    #[arg(long)]
    ours: bool,
    /// Override one of our settings
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Print our plans with their metrics
    #[arg(long)]
    explain: bool,
    /// Only start a cluster, and keep it for --attach until interrupted
    #[arg(long)]
    serve: bool,
    /// Use the cluster of --serve, and the tables already in it
    #[arg(long, value_name = "DIRECTORY")]
    attach: Option<PathBuf>,
    /// Where to update performance.md [default: docs, after an optimised run with default
    /// rows and settings, and all peers]
    #[arg(long, value_name = "DIRECTORY")]
    output: Option<PathBuf>,
    #[arg(long, hide = true)]
    worker: Option<String>,
    /// Cargo passes this under `cargo bench`, but not under `cargo test --all-targets`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn section_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        SECTIONS
            .iter()
            .map(|section| PossibleValue::new(section.name).help(section.title)),
    )
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<()> {
    if let Some(job) = &arguments.worker {
        return ours::work(job);
    }
    if std::env::args().len() == 1 {
        eprintln!("Run the benchmarks with: cargo bench --bench compare");
        return Ok(());
    }
    if arguments.serve {
        let sandbox = Bench::cluster().start()?;
        println!("--attach {}", sandbox.directory().display());
        loop {
            std::thread::park();
        }
    }
    let is_standard = arguments.rows == FULL_ROWS && !arguments.ours && arguments.set.is_empty();
    let docs = (is_standard && !cfg!(debug_assertions)).then(|| "docs".into());
    let output = arguments.output.clone().or(docs);
    let sandbox = match &arguments.attach {
        Some(directory) => Sandbox::attach(directory)?,
        None => Bench::cluster().start()?,
    };
    let bench = Bench::new(arguments, sandbox)?;
    let wanted = &bench.arguments.sections;

    let (mut targets, mut failed) = (String::new(), Vec::new());
    for section in SECTIONS {
        if !wanted.is_empty() && !wanted.iter().any(|name| name == section.name) {
            continue;
        }
        eprintln!("{}", section.name);
        let (mut report, start) = (Report::default(), Instant::now());
        // One failure should not cost the rest of a long run.
        if let Err(error) = (section.run)(&bench, &mut report) {
            eprintln!("error in {}: {error}", section.name);
            failed.push(section.name);
            continue;
        }
        println!(
            "## {} ({:.0?})\n\n{}",
            section.title,
            start.elapsed(),
            report.to_text()
        );
        targets.extend(
            report
                .targets
                .iter()
                .map(|row| format!("| {}:{}", section.name, &row[1..])),
        );
        if let Some(directory) = &output {
            report.save(
                directory,
                section.name,
                section.title,
                &provenance(&bench, section.name)?,
            )?;
        }
    }
    println!("## All targets\n\n{TARGETS_HEADER}{targets}");
    if failed.is_empty() {
        Ok(())
    } else {
        Err(format!("these sections failed: {}", failed.join(", ")).into())
    }
}

fn provenance(bench: &Bench, section: &str) -> Result<String> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = processors
        .lines()
        .find(|line| line.starts_with("model name"));
    let model = model
        .and_then(|line| line.split_once(": "))
        .map_or("", |(_, name)| name);
    let repeats = match bench.arguments.repeats {
        Some(count) => format!("runs of each: {count}"),
        None => format!("{REPEATS} runs each, or fewer once they add up to {SECONDS_EACH} s"),
    };
    Ok(format!(
        "`cargo bench --bench compare -- {section}`, on {} cores ({model}) shared by clients and \
         servers; {repeats}. Servers: {SERVER_HEAP_MIB} MiB of heap. Java clients: `{}`.",
        bench.threads,
        peers::JVM_FLAGS.join(" "),
    ))
}
