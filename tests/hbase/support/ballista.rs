//! A Ballista scheduler and its executors, each a process of `hbase-sql`. The benchmark uses it too.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;

use tempfile::TempDir;

pub struct Ballista {
    pub url: String,
    pub scheduler: Server,
    pub executors: Vec<Server>,
    pub work_dir: TempDir,
}

impl Ballista {
    /// With an executor for each count of cores. `configure` sees the command of every process.
    pub fn start(cores: &[usize], configure: impl Fn(&mut Command)) -> Self {
        let command = |arguments: &[&str]| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_hbase-sql"));
            command.env_clear().args(arguments);
            configure(&mut command);
            command
        };
        let (scheduler, url) = Server::start(command(&["scheduler", "--port=0"]), "Listening at ");
        let work_dir = TempDir::new().unwrap();
        let executor = |cores: &usize| {
            let mut command =
                command(&["executor", "--cluster", &url, &format!("--cores={cores}")]);
            command.arg("--work-dir").arg(work_dir.path());
            Server::start(command, "Joined ").0
        };
        Self {
            executors: cores.iter().map(executor).collect(),
            url,
            scheduler,
            work_dir,
        }
    }
}

/// It is killed when dropped, and stopped when this process ends.
pub struct Server(pub Child);

impl Server {
    /// Waits for a first line that starts with `greeting`, and returns its rest.
    fn start(mut command: Command, greeting: &str) -> (Self, String) {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
        // SAFETY: `prctl` takes no pointer here, and may be called between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                Ok(())
            })
        };
        let (sender, started) = mpsc::channel();
        // That signal comes when the spawning thread ends, so this one stays to pass the output on.
        thread::spawn(move || {
            let mut child = command.spawn().unwrap();
            let mut lines = BufReader::new(child.stderr.take().unwrap())
                .lines()
                .map_while(Result::ok);
            sender
                .send((Self(child), lines.next().unwrap_or_default()))
                .unwrap();
            lines.for_each(|line| eprintln!("{line}"));
        });
        let (server, line) = started.recv().unwrap();
        let rest = line
            .strip_prefix(greeting)
            .unwrap_or_else(|| panic!("{line}"));
        (server, rest.to_owned())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
