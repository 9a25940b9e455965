//! One HBase table as `t` in a session for each source, and its rows in a MemTable.

use std::cell::Cell;

use super::session::{Definition, SOURCES, Session, comparable};
use crate::support::{Table, ballista, count_from_env};

pub const STRATEGIES: [&str; 5] = ["auto", "region", "uniform", "exact", "merge"];
pub const PARTITIONS: [usize; 3] = [1, 2, 16];

pub struct Fixture {
    pub sources: Vec<(&'static str, Session)>,
    pub on_ballista: Vec<(&'static str, Session)>,
    pub memory: Session,
    queries: Cell<usize>,
}

impl Session {
    pub fn split(&self, strategy: &str, partitions: usize, push_down: bool) {
        self.set("hbase.min_split_bytes", 0);
        self.set("hbase.split_strategy", strategy);
        self.set("hbase.partitions", partitions);
        self.set("hbase.splits_per_region", partitions);
        self.set("hbase.pushdown", push_down);
    }
}

impl Fixture {
    /// `values` are the rows that the table should show, as SQL.
    pub fn new(table: &Table, definition: Definition, values: &str) -> Self {
        let memory = Session::new();
        memory.rows(&format!("CREATE TABLE t ({})", definition.columns));
        if !values.is_empty() {
            memory.rows(&format!("INSERT INTO t VALUES {values}"));
        }
        let urls = SOURCES.map(|(name, url)| (name, url(table)));
        let local = urls
            .iter()
            .map(|(name, url)| (*name, Session::with(url, &definition)));
        let remote = urls
            .iter()
            .map(|(name, url)| (*name, Session::on(ballista()).define(url, &definition)));
        Self {
            sources: local.collect(),
            on_ballista: remote.collect(),
            memory,
            queries: Cell::new(0),
        }
    }

    pub fn five_rows(table: &Table) -> Self {
        let definition = Definition::new("k VARCHAR, v VARCHAR", ":key,f:v");
        let values = "('a','1'), ('b','1'), ('c','1'), ('d','1'), ('e','1')";
        Self::new(table, definition, values)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Session> {
        self.sources.iter().map(|(_, session)| session)
    }

    /// The keys of the rows that pass.
    #[track_caller]
    pub fn keys(&self, filter: &str, expected: &[&str]) {
        self.check(&format!("SELECT k FROM t WHERE {filter}"), expected);
    }

    #[track_caller]
    pub fn check(&self, sql: &str, expected: &[&str]) {
        let expected = comparable(sql, expected.iter().map(|row| row.to_string()).collect());
        assert_eq!(self.agree(sql), expected, "{sql:.500}");
    }

    /// Runs `sql` on each source: with every strategy, at each partition count and with push-down
    /// on and off. The pairings turn from query to query; `HBASE_TEST_PAIRINGS=6` runs them all.
    /// Then it runs on Ballista.
    #[track_caller]
    pub fn agree(&self, sql: &str) -> Vec<String> {
        let expected = self.memory.rows(sql);
        let first = self.queries.replace(self.queries.get() + 1);
        let pairings = first..first + count_from_env("HBASE_TEST_PAIRINGS", 1) as usize;
        for ((source, session), turn) in self.sources.iter().zip(0..) {
            for (strategy, turn) in STRATEGIES.into_iter().zip(turn..) {
                for turn in pairings.clone().map(|pairing| pairing + turn) {
                    let (partitions, push_down) = (PARTITIONS[turn % 3], turn % 2 == 0);
                    session.split(strategy, partitions, push_down);
                    assert_eq!(
                        session.rows(sql),
                        expected,
                        "{sql:.500} on {source}, {strategy}, {partitions}, push-down {push_down}"
                    );
                }
            }
            session.split("auto", 16, true);
            assert_eq!(session.rows(sql), expected, "{sql:.500} on {source}");
        }
        for turn in pairings {
            // One of the live sources, and the snapshot.
            let last = self.on_ballista.len() - 1;
            for source in [turn % last, last] {
                let (name, session) = &self.on_ballista[source];
                session.split(STRATEGIES[(turn + source) % 5], 6, turn % 4 > 0);
                assert_eq!(
                    session.cluster_rows(sql),
                    expected,
                    "{sql:.500} on Ballista, {name}"
                );
            }
        }
        expected
    }

    #[track_caller]
    pub fn fails(&self, sql: &str, words: &[&str]) {
        for (_, session) in self.sources.iter().chain(&self.on_ballista) {
            session.fails(sql, words);
        }
    }
}

/// A query's answer, and the rows that its HBase scans gave.
pub fn rows_scanned(session: &Session, sql: &str) -> (Vec<String>, usize) {
    use datafusion::physical_plan::ExecutionPlan;
    fn scanned(plan: &dyn ExecutionPlan) -> usize {
        let own = plan.metrics().filter(|_| plan.name() == "HBaseScanExec");
        let below = plan.children().into_iter().map(|c| scanned(c.as_ref()));
        own.map_or(0, |metrics| metrics.output_rows().unwrap()) + below.sum::<usize>()
    }
    let plan = session.plan(sql);
    (comparable(sql, session.run(&plan)), scanned(plan.as_ref()))
}
