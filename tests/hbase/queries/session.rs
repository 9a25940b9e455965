//! A blocking SQL session that gives rows as text.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use tokio::runtime::Runtime;

use crate::support::{Ballista, Table};

type Locate = fn(&Table) -> String;

/// The ways to read a table.
pub const SOURCES: [(&str, Locate); 4] = [
    ("thrift", Table::thrift_url),
    ("native", Table::native_url),
    ("zookeeper", Table::zookeeper_url),
    ("snapshot", Table::snapshot_url),
];

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(work)
}

pub struct Session(pub SessionContext);

impl Session {
    pub fn new() -> Self {
        Self(datafusion_hbase::session_context(Default::default()))
    }

    /// A session whose table `t` is at `url`. `definition` holds the columns and the options.
    #[track_caller]
    pub fn with(url: &str, definition: &Definition) -> Self {
        Self::new().define(url, definition)
    }

    pub fn on(cluster: &Ballista) -> Self {
        let session = Self::new();
        datafusion_hbase::ballista::attach(&session.0, &cluster.url).unwrap();
        session
    }

    #[track_caller]
    pub fn define(self, url: &str, definition: &Definition) -> Self {
        self.rows(&definition.statement("t", url));
        self
    }

    /// As `rows`, and no work but recursion may stay in this process.
    #[track_caller]
    pub fn cluster_rows(&self, sql: &str) -> Vec<String> {
        let (plan, shown) = (self.plan(sql), self.explain(sql));
        let scans = shown.contains("ClusterQueryExec") || shown.contains("HBaseScanExec");
        let stays = plan
            .exists(|node| Ok(node.name() != "ClusterQueryExec"))
            .unwrap();
        assert!(
            !(scans && stays) || sql.contains("RECURSIVE"),
            "{sql:.500}: {shown:.3000}"
        );
        self.rows(sql)
    }

    pub fn try_rows(&self, sql: &str) -> Result<Vec<String>> {
        let rows = async { Ok(lines(&self.0.sql(sql).await?.collect().await?)) };
        let in_time =
            block_on(async { tokio::time::timeout(Duration::from_secs(600), rows).await });
        in_time.unwrap_or_else(|_| panic!("{sql:.500} hangs"))
    }

    /// Each row with commas between its values; sorted, unless the query orders them.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        match self.try_rows(sql) {
            Ok(rows) => comparable(sql, rows),
            Err(error) => panic!("{sql:.500}: {error}"),
        }
    }

    #[track_caller]
    pub fn fails(&self, sql: &str, words: &[&str]) {
        let message = match self.try_rows(sql) {
            Ok(rows) => panic!("{sql:.500} gave {rows:?}"),
            Err(error) => error.to_string(),
        };
        let missing: Vec<_> = words.iter().filter(|w| !message.contains(*w)).collect();
        assert!(missing.is_empty(), "{missing:?} not in: {message}");
    }

    pub fn set(&self, name: &str, value: impl std::fmt::Display) {
        let state = self.0.state_ref();
        let mut state = state.write();
        let options = state.config_mut().options_mut();
        options.set(name, &value.to_string()).unwrap();
    }

    pub fn plan(&self, sql: &str) -> Arc<dyn ExecutionPlan> {
        block_on(async { self.0.sql(sql).await?.create_physical_plan().await }).unwrap()
    }

    pub fn run(&self, plan: &Arc<dyn ExecutionPlan>) -> Vec<String> {
        lines(&block_on(collect(plan.clone(), self.0.task_ctx())).unwrap())
    }

    pub fn explain(&self, sql: &str) -> String {
        let plan = self.plan(sql);
        let shown = datafusion::physical_plan::displayable(plan.as_ref());
        shown.indent(false).to_string()
    }
}

pub fn comparable(sql: &str, mut rows: Vec<String>) -> Vec<String> {
    if !sql.contains("ORDER BY") {
        rows.sort();
    }
    rows
}

fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in batches {
        let columns = batch.columns().iter();
        let columns = columns.map(|column| ArrayFormatter::try_new(column, &options).unwrap());
        let columns: Vec<_> = columns.collect();
        for row in 0..batch.num_rows() {
            let values: Vec<_> = columns.iter().map(|c| c.value(row).to_string()).collect();
            lines.push(values.join(","));
        }
    }
    lines
}

/// A table's columns and options.
#[derive(Debug, Clone)]
pub struct Definition {
    pub columns: String,
    options: String,
}

impl Definition {
    pub fn new(columns: &str, mapping: &str) -> Self {
        Self {
            columns: columns.into(),
            options: format!("'hbase.columns.mapping' '{mapping}'"),
        }
    }

    pub fn option(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.options += &format!(", '{name}' '{value}'");
        self
    }

    pub fn statement(&self, name: &str, url: &str) -> String {
        let Self { columns, options } = self;
        format!(
            "CREATE EXTERNAL TABLE {name} ({columns}) STORED AS HBASE LOCATION '{url}' \
             OPTIONS ({options})"
        )
    }
}
