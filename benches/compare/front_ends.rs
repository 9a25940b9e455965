//! Runs SQL in other processes: the Python package, and the command line.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::Instant;

use crate::Result;
use crate::contender::{Runner, Sample, Usage};
use crate::peers::{self, output};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");

/// A job of `python_worker.py`, in an interpreter that stays up between runs.
pub fn python(arguments: &[String]) -> Result<Runner<'static>> {
    static INTERPRETER: OnceLock<PathBuf> = OnceLock::new();
    let interpreter = match INTERPRETER.get() {
        Some(interpreter) => interpreter,
        None => {
            let interpreter = install_package()?;
            INTERPRETER.get_or_init(|| interpreter)
        }
    };
    let mut command = Command::new(interpreter);
    command
        .arg(Path::new(SOURCE).join("benches/compare/peers/python_worker.py"))
        .args(arguments);
    let mut worker = Worker(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?,
    );
    let mut replies = BufReader::new(worker.0.stdout.take().ok_or("no pipe")?).lines();
    // Its first line says that it is ready, and takes no core from whoever runs first.
    replies.next().transpose()?;
    let run = move || -> Result<Sample> {
        worker.start_job()?;
        let reply = replies.next().ok_or("the Python worker has ended")??;
        let (seconds, client_cpu, answer) = serde_json::from_str(&reply)?;
        Ok(Sample {
            seconds,
            client_cpu,
            answer,
            ..Sample::default()
        })
    };
    Ok(Box::new(run))
}

/// Times a whole process, whose last line is the answer.
pub fn process(command: Vec<String>) -> Runner<'static> {
    let usage = Usage(std::process::id());
    Box::new(move || {
        let (cpu, start) = (usage.children_cpu_seconds()?, Instant::now());
        let printed = output(Command::new(&command[0]).args(&command[1..]))?;
        Ok(Sample {
            seconds: start.elapsed().as_secs_f64(),
            answer: Some(printed.lines().last().unwrap_or_default().to_owned()),
            client_cpu: usage.children_cpu_seconds()? - cpu,
            ..Sample::default()
        })
    })
}

/// Builds the wheel in this benchmark's profile, and returns an interpreter that has it.
fn install_package() -> Result<PathBuf> {
    let python = peers::install_happybase()?;
    let pip = ["-m", "pip", "install", "-q", "--disable-pip-version-check"];
    output(Command::new(&python).args(pip).args(["maturin", "pandas"]))?;
    let wheels = tempfile::tempdir()?;
    let mut maturin = Command::new(python.with_file_name("maturin"));
    maturin.current_dir(Path::new(SOURCE).join("python"));
    maturin.args(["build", "--auditwheel=skip", "--compression-method=stored"]);
    maturin.args((!cfg!(debug_assertions)).then_some("--release"));
    // Build scripts watch these, so leaving them set would rebuild DataFusion.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            maturin.env_remove(name);
        }
    }
    output(maturin.arg("--out").arg(wheels.path()))?;
    let wheel = std::fs::read_dir(&wheels)?
        .next()
        .ok_or("no wheel")??
        .path();
    for flags in [&["--force-reinstall", "--no-deps"][..], &[]] {
        output(Command::new(&python).args(pip).args(flags).arg(&wheel))?;
    }
    Ok(python)
}

/// Ends when it is dropped, because its input closes.
struct Worker(Child);

impl Worker {
    fn start_job(&mut self) -> Result<()> {
        Ok(writeln!(self.0.stdin.as_ref().ok_or("no pipe")?)?)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
