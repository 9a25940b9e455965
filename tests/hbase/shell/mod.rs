//! Tests that run `hbase-sql`.

mod ballista;
mod catalog;
mod commands;
mod infer;
mod manual;
mod scripts;
mod sweep;
mod terminal;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use datafusion_hbase::sandbox::{Edit, Sandbox};

use crate::support::*;

/// The binary, with `home` in place of the user's own files.
fn command_in(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hbase-sql"));
    command.env_remove("HBASE_CONF_DIR").env_remove("RUST_LOG");
    command.env("XDG_CONFIG_HOME", home);
    command.env("XDG_DATA_HOME", home);
    command.stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn command(arguments: &[&str]) -> Command {
    let mut command = command_in(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("empty-home"));
    command.args(arguments);
    command
}

#[derive(Debug)]
struct Run {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Run {
    fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    fn piping(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(input.as_ref()).unwrap();
        drop(stdin);
        child.wait_with_output().unwrap().into()
    }

    /// Standard output, after a success that said nothing else.
    #[track_caller]
    fn succeeded(self) -> String {
        assert_eq!((self.status, &*self.stderr), (Some(0), ""), "{self:?}");
        self.stdout
    }

    #[track_caller]
    fn failed_with(self, message: &str) -> String {
        let has_failed = self.status == Some(1) && self.stderr.contains(message);
        assert!(has_failed, "{self:?}");
        self.stdout
    }
}

fn run(arguments: &[&str]) -> Run {
    Run::of(&mut command(arguments))
}

/// Runs statements with a catalog.
fn csv(location: &str, sql: &str) -> Run {
    run(&[location, "--format", "csv", "-c", sql])
}

pub fn send_signal(process: &std::process::Child, signal: i32) {
    // SAFETY: it takes no pointer, and the child has not been waited for, so the id is its own.
    assert_eq!(unsafe { libc::kill(process.id() as i32, signal) }, 0);
}

/// A table, and statements whose scan of it holds a scanner open for many minutes.
fn slow_scan() -> (Table, String) {
    let row = |row| Edit::put(format!("{row:05}"), "f:v", [b'x'; 1000]);
    let table = Table::with(NO_SPLITS, (0..2000).map(row));
    let sql = format!(
        "SET hbase.partitions = 1; SET hbase.reply_rows = 1; \
         SET hbase.max_bytes_per_second = 3000; SELECT max(f['v']) FROM {table};"
    );
    (table, sql)
}

fn open_scanners(table: &Table) -> u64 {
    admin().counters(table).unwrap().open_scanners
}
