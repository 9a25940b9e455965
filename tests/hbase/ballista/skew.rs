//! One split holds nearly all rows, so its partition borrows the scanners of the others.

use std::thread;

use super::*;
use crate::shell::send_signal;

/// A dense run between two outliers.
fn skewed() -> (Table, Vec<String>) {
    let dense = (0..2 * ROWS).map(|row| format!("m{row:09}"));
    let keys = Vec::from_iter(["a".into()].into_iter().chain(dense).chain(["z".into()]));
    let cell = |key: &String| Edit::put(key, "f:s", key);
    (Table::with(NO_SPLITS, keys.iter().map(cell)), keys)
}

fn eager_client(cluster: &Ballista, url: &str) -> Session {
    let session = client(cluster, url);
    session.split("auto", 12, true);
    session.set("hbase.reply_bytes", 2000);
    session
}

fn handovers(session: &Session) -> u64 {
    let plan = session.rows("EXPLAIN ANALYZE SELECT s FROM t").concat();
    let count = plan.rsplit_once("handovers=").unwrap().1;
    let mut count = count.split(|c: char| !c.is_ascii_digit());
    count.next().unwrap().parse().unwrap()
}

#[test]
fn a_large_split_is_read_through_several_scanners() {
    let ((table, keys), cluster) = (skewed(), Ballista::start(&[4, 4], |_| {}));
    for url in [table.native_url(), table.thrift_url()] {
        let session = eager_client(&cluster, &url);
        let before = rows_read(&table);
        assert_eq!(session.cluster_rows("SELECT s FROM t"), keys);
        let read = (rows_read(&table) - before) as f64 / keys.len() as f64;
        // Planning reads half of so small a table, and a gateway reads as much ahead.
        assert!(read < 1.7 || url == table.thrift_url(), "{read}");
        assert!(handovers(&session) > 0);
        let filtered = session.cluster_rows("SELECT k FROM t WHERE s > 'b'");
        assert_eq!(filtered, keys[1..]);
        assert_eq!(session.cluster_rows("SELECT k FROM t ORDER BY k"), keys);
        session.set("hbase.rebalance", false);
        assert_eq!(handovers(&session), 0);
    }
}

#[test]
fn a_split_that_was_shared_is_read_whole_again_when_its_executor_stops() {
    let ((table, keys), cluster) = (skewed(), Ballista::start(&[4, 4], |_| {}));
    let session = eager_client(&cluster, &table.native_url());
    session.set("hbase.max_bytes_per_second", 150_000);
    session.set("hbase.probe_timeout_ms", 0);
    let sql = "SELECT s FROM t UNION ALL SELECT k FROM t";
    let before = rows_read(&table);
    let rows = thread::scope(|scope| {
        let query = scope.spawn(|| session.cluster_rows(sql));
        eventually("it scans", || rows_read(&table) - before > ROWS);
        send_signal(&cluster.executors[0].0, libc::SIGTERM);
        query.join().unwrap()
    });
    assert_eq!(rows, comparable(sql, [keys.clone(), keys].concat()));
}
