//! Kerberos, TLS and access control, on a secure cluster.
//!
//! Kerberos takes its configuration from the environment, so each client is a process of its own.
//! `HBASE_SECURE_SANDBOX` names the directory of a running secure sandbox with HDFS to reuse.

mod access;
mod ballista;
mod protection;
mod refusals;
mod tap;

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use datafusion_hbase::sandbox::{Edit, Sandbox, SandboxError, Security, TableSpec};
use tempfile::TempDir;

use crate::support::unique;

const AUTHENTICATION: &str = "hbase.security.authentication";
const PROTECTION: &str = "hbase.rpc.protection";
const GATEWAY_PROTECTION: &str = "hbase.thrift.security.qop";
const KEYTAB: &str = "hbase.client.keytab.file";
const TRUSTSTORE: &str = "hbase.rpc.tls.truststore.location";
const KEYSTORE: &str = "hbase.rpc.tls.keystore.location";
const CONNECT_TIMEOUT: &str = "hbase.connect_timeout_ms";
const LEVELS: [&str; 3] = ["authentication", "integrity", "privacy"];
const HOUR: Duration = Duration::from_secs(3600);

const ROWS: usize = 2000;
/// In every value.
const MARK: &str = "confidential";
/// Large enough for replies of several frames.
const PADDING: usize = 500;

pub fn hbase() -> &'static Sandbox {
    static CLUSTER: LazyLock<Result<Sandbox, SandboxError>> =
        LazyLock::new(|| match std::env::var_os("HBASE_SECURE_SANDBOX") {
            Some(directory) => Sandbox::attach(directory),
            None => Sandbox::builder().secure().hdfs().start(),
        });
    CLUSTER.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

fn security() -> Security<'static> {
    hbase().security().unwrap()
}

/// The URL of a gateway that requires this level.
fn gateway(level: &str) -> &'static str {
    static URLS: LazyLock<[String; 3]> =
        LazyLock::new(|| LEVELS.map(|level| security().add_gateway(level).unwrap()));
    &URLS[LEVELS.iter().position(|known| *known == level).unwrap()]
}

fn live_urls() -> [String; 3] {
    [
        hbase().native_url(),
        hbase().zookeeper_url(),
        hbase().thrift_url(),
    ]
}

fn empty_table() -> String {
    let name = unique("t");
    let spec = TableSpec::new(&name).family("f").family("g");
    (hbase()
        .admin()
        .create_table(&spec.splits(["0500", "1000", "1500"])))
    .unwrap();
    name
}

/// A table of four regions, which no test changes.
fn table() -> &'static str {
    static TABLE: LazyLock<String> = LazyLock::new(|| {
        let name = empty_table();
        let rows = (0..ROWS).map(|row| Edit::put(format!("{row:04}"), "f:v", value(row)));
        hbase().admin().write(&name, rows).unwrap();
        name
    });
    &TABLE
}

fn value(row: usize) -> String {
    format!("{MARK}{row:0PADDING$}")
}

const SELECT_ALL: &str = "SELECT k, v FROM t ORDER BY k";

fn all_rows() -> String {
    let rows = (0..ROWS).map(|row| format!("{row:04},{}\n", value(row)));
    format!("k,v\n{}", rows.collect::<String>())
}

/// A user of `hbase-sql`, with a ticket cache and options of its own.
struct Client {
    home: TempDir,
    options: Vec<(&'static str, String)>,
    variables: Vec<(&'static str, std::ffi::OsString)>,
}

impl Client {
    fn unsecured() -> Self {
        Self {
            home: TempDir::new().unwrap(),
            options: vec![("hbase.columns.mapping", ":key,f:v".into())],
            variables: Vec::new(),
        }
    }

    fn without_ticket() -> Self {
        Self::unsecured().with(AUTHENTICATION, "kerberos")
    }

    fn user(name: &str) -> Self {
        let client = Self::without_ticket();
        client.log_in(name, HOUR);
        client
    }

    fn admin() -> Self {
        Self::user(Security::ADMIN)
    }

    fn log_in(&self, user: &str, lifetime: Duration) {
        let cache = self.home.path().join("tickets");
        security().log_in(user, lifetime, &cache).unwrap();
    }

    fn with(mut self, option: &'static str, value: impl AsRef<Path>) -> Self {
        self.options.retain(|(name, _)| *name != option);
        (self.options).push((option, value.as_ref().display().to_string()));
        self
    }

    fn with_tls(self) -> Self {
        (self.with(TRUSTSTORE, security().truststore())).with(KEYSTORE, security().keystore())
    }

    fn with_variable(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    /// With a copy of the sandbox's `krb5.conf`, changed by `edit`.
    fn with_krb5_conf(self, edit: impl FnOnce(String) -> String) -> Self {
        let [(name, original), _] = security().environment();
        let copy = self.home.path().join("krb5.conf");
        std::fs::write(&copy, edit(std::fs::read_to_string(original).unwrap())).unwrap();
        self.with_variable(name, copy)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hbase-sql"));
        command.args(["--no-init", "--format", "csv"]).env_clear();
        self.set_environment(command.stdin(Stdio::null()));
        command
    }

    fn set_environment(&self, command: &mut Command) {
        command.envs(security().environment());
        command.env("KRB5CCNAME", self.home.path().join("tickets"));
        command.envs(self.variables.iter().cloned());
    }

    /// Defines `t`.
    fn definition(&self, location: &str) -> String {
        let options = self.options.iter();
        let mut options =
            Vec::from_iter(options.map(|(name, value)| format!("'{name}' '{value}'")));
        // No refusal may depend on a time-out, nor any success on an idle machine.
        if location.starts_with("hbase") && !options.concat().contains(CONNECT_TIMEOUT) {
            options.push(format!("'{CONNECT_TIMEOUT}' '600000'"));
        }
        let is_key_only = options.contains(&"'hbase.columns.mapping' ':key'".to_owned());
        format!(
            "CREATE EXTERNAL TABLE t (k VARCHAR{}) STORED AS HBASE LOCATION '{location}' OPTIONS ({});",
            if is_key_only { "" } else { ", v VARCHAR" },
            options.join(", ")
        )
    }

    fn query(&self, location: &str, sql: &str) -> Result<String, String> {
        run(self
            .command()
            .args(["-c", &self.definition(location), "-c", sql]))
    }

    #[track_caller]
    fn reads_all(&self, url: &str) {
        let rows = self.query(&format!("{url}/{}", table()), SELECT_ALL);
        assert!(rows.unwrap() == all_rows(), "wrong rows from {url}");
    }

    #[track_caller]
    fn is_refused(&self, url: &str, reasons: &[&str]) {
        let outcome = self.query(&format!("{url}/{}", table()), "SELECT count(*) FROM t");
        assert_names(outcome, reasons);
    }
}

/// Standard output after a success, and otherwise standard error.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    match output.status.code() {
        Some(0) => Ok(stdout),
        Some(1) if stdout.is_empty() => Err(stderr),
        _ => panic!("{}: {stdout}{stderr}", output.status),
    }
}

#[track_caller]
fn assert_names(outcome: Result<String, String>, reasons: &[&str]) {
    let error = outcome.unwrap_err();
    let is_named = reasons.iter().all(|reason| error.contains(reason));
    assert!(
        is_named && !error.contains("gave up"),
        "{reasons:?}: {error}"
    );
}
