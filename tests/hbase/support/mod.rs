//! The shared cluster, and short ways to make tables on it.
//!
//! Everything here blocks, and panics on failure. In an async test whose own tasks must keep
//! running meanwhile, use the multi-threaded runtime.

mod ballista;

use std::collections::HashMap;
use std::fmt::Display;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use datafusion_hbase::sandbox::{Admin, Edit, GatewayKind, Sandbox, SandboxError, TableSpec};
use parking_lot::Mutex;

pub use ballista::Ballista;

/// For a table of one region.
pub const NO_SPLITS: [&str; 0] = [];

/// The cluster that all tests in this process share. Never kill its servers.
pub fn cluster() -> &'static Sandbox {
    // Keeping a failure spares every later test another slow attempt.
    static CLUSTER: LazyLock<Result<Sandbox, SandboxError>> =
        LazyLock::new(Sandbox::attach_or_start);
    CLUSTER.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

pub fn admin() -> &'static Admin {
    cluster().admin()
}

/// The scheduler and the two executors, of two cores each, that all tests share. Never kill them.
pub fn ballista() -> &'static Ballista {
    static BALLISTA: LazyLock<Ballista> = LazyLock::new(|| Ballista::start(&[2, 2], |_| {}));
    &BALLISTA
}

/// A gateway of this kind on the shared cluster, started on first use.
pub fn gateway(kind: GatewayKind) -> SocketAddr {
    static GATEWAYS: LazyLock<Mutex<HashMap<GatewayKind, SocketAddr>>> =
        LazyLock::new(Mutex::default);
    *GATEWAYS
        .lock()
        .entry(kind)
        .or_insert_with(|| cluster().add_gateway(kind).unwrap())
}

/// A name for a table, namespace or snapshot that no other test or run uses.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{:012x}", fastrand::u64(..1 << 48))
}

/// The size of a seeded test: the value of an environment variable, or `default`.
pub fn count_from_env(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |count| count.parse().expect(variable))
}

/// Waits up to two minutes for something that another thread or process is doing.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A uniquely named table on the shared cluster, deleted when dropped. It derefs to its name.
#[derive(Debug)]
pub struct Table(String);

impl Table {
    /// An empty table: `Table::create(|spec| spec.family("f").splits(["m"]))`.
    pub fn create(describe: impl FnOnce(TableSpec) -> TableSpec) -> Self {
        Self::named(unique("t"), describe)
    }

    /// The same under a chosen name, which may have a namespace.
    pub fn named(name: String, describe: impl FnOnce(TableSpec) -> TableSpec) -> Self {
        admin()
            .create_table(&describe(TableSpec::new(&name)))
            .unwrap();
        Self(name)
    }

    /// A table with families `f` and `g`, holding these edits, unflushed.
    pub fn with(
        splits: impl IntoIterator<Item = impl AsRef<[u8]>>,
        edits: impl IntoIterator<Item = Edit>,
    ) -> Self {
        let table = Self::create(|spec| spec.family("f").family("g").splits(splits));
        table.write(edits);
        table
    }

    /// Keys `a` to `e`, each with `f:v` = "1".
    pub fn five_rows(splits: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self::with(
            splits,
            ["a", "b", "c", "d", "e"].map(|key| Edit::put(key, "f:v", "1")),
        )
    }

    pub fn write(&self, edits: impl IntoIterator<Item = Edit>) {
        admin().write(self, edits).unwrap();
    }

    pub fn thrift_url(&self) -> String {
        format!("{}/{self}", cluster().thrift_url())
    }

    pub fn native_url(&self) -> String {
        format!("{}/{self}", cluster().native_url())
    }

    pub fn zookeeper_url(&self) -> String {
        format!("{}/{self}", cluster().zookeeper_url())
    }

    /// Takes a flushed snapshot, and returns the location of its files.
    pub fn snapshot_url(&self) -> String {
        let snapshot = unique("s");
        admin().snapshot(self, &snapshot).unwrap();
        cluster().snapshot_url(&snapshot)
    }
}

impl Deref for Table {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Display for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // The test may have dropped it already.
        let _ = admin().drop_table(self);
    }
}
