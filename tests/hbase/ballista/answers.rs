//! Every row once, however Ballista deals out the splits.

use super::*;
use crate::queries::session::block_on;

/// Each query, and how many times it names the table.
const QUERIES: [(&str, u64); 19] = [
    ("SELECT * FROM t", 1),
    ("SELECT count(*), sum(n), count(DISTINCT k) FROM t", 1),
    ("SELECT s, count(*), max(k) FROM t GROUP BY s", 1),
    ("SELECT * FROM t ORDER BY k DESC", 1),
    ("SELECT * FROM t ORDER BY n, k LIMIT 700 OFFSET 3", 1),
    (
        "SELECT k, sum(n) OVER (order by k), rank() OVER (PARTITION BY s order by n) FROM t",
        1,
    ),
    ("SELECT s, n, count(*) FROM t GROUP BY ROLLUP (s, n)", 1),
    (
        "SELECT k FROM t UNION ALL SELECT s FROM t UNION ALL SELECT 'x' UNION ALL SELECT k FROM t",
        3,
    ),
    (
        "SELECT count(*) FROM (SELECT k FROM t UNION SELECT s FROM t)",
        2,
    ),
    (
        "SELECT n, sum(c) FROM (SELECT n, count(*) c FROM t GROUP BY n \
      UNION ALL SELECT n, count(s) FROM t GROUP BY n) GROUP BY n",
        2,
    ),
    (
        "SELECT s FROM t EXCEPT SELECT lpad(n::VARCHAR, 100, '0') FROM t WHERE coalesce(n, 0) < 5",
        2,
    ),
    ("SELECT a.k, b.k FROM t a JOIN t b ON a.n = b.k::BIGINT", 2),
    (
        "SELECT a.k, b.k FROM t a LEFT JOIN t b ON a.n = b.k::BIGINT - 200",
        2,
    ),
    (
        "SELECT a.k, b.k FROM t a FULL JOIN t b ON a.n + 1800 = b.k::BIGINT",
        2,
    ),
    (
        "SELECT a.k, b.s FROM t a FULL JOIN (SELECT DISTINCT s FROM t) b ON a.n < b.s::BIGINT",
        2,
    ),
    ("SELECT count(*) FROM t a, (SELECT DISTINCT s FROM t) b", 2),
    (
        "SELECT k FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.n = a.k::BIGINT)",
        2,
    ),
    (
        "SELECT k FROM t WHERE k::BIGINT IN (SELECT n FROM t) OR s LIKE '%7'",
        2,
    ),
    (
        "SELECT k, n - (SELECT max(n) FROM t) FROM t WHERE n + 0 > (SELECT avg(n) FROM t)",
        3,
    ),
];

#[test]
fn unions_and_joins_read_each_row_once() {
    let (table, memory) = (numbers(), in_memory());
    let urls = [table.native_url(), table.snapshot_url(), table.thrift_url()];
    let sessions = urls.map(|url| client(ballista(), &url));
    for (turn, (sql, scans)) in QUERIES.into_iter().enumerate() {
        let expected = memory.rows(sql);
        for (source, session) in sessions.iter().enumerate() {
            // With no probes, planning reads no row. Four cores get 3 or 21 splits.
            session.split(["uniform", "region"][(turn + source) / 3 % 2], 7, true);
            session.set("hbase.probe_timeout_ms", 0);
            let before = rows_read(&table);
            let context = format!("{sql}: source {source}");
            assert_same(&session.cluster_rows(sql), &expected, &context);
            // A server also counts the look past a scanner's last row.
            let expected = if source == 1 {
                0..=0
            } else {
                scans * ROWS..=scans * (ROWS + 21)
            };
            let read = rows_read(&table) - before;
            assert!(expected.contains(&read), "{read} rows: {context}");
        }
    }
}

#[test]
fn tiny_and_empty_scans_join_large_ones() {
    let (table, memory) = (numbers(), in_memory());
    let session = client(ballista(), &table.native_url());
    session.split("uniform", 7, true);
    for sql in [
        "SELECT a.k, b.k FROM t a JOIN t b ON a.n = b.n WHERE a.k IN ('0001', '0002')",
        "SELECT a.k, b.k FROM (SELECT * FROM t order by k LIMIT 3) a LEFT JOIN t b ON a.n = b.n",
        "SELECT count(*), count(DISTINCT a.k) FROM (SELECT k FROM t WHERE n > 0 LIMIT 5) a, t b",
        "SELECT count(*) FROM (SELECT k FROM t LIMIT 15000)",
        "SELECT k FROM t WHERE k = '0007' UNION ALL SELECT k FROM t WHERE k < '' UNION ALL SELECT k FROM t",
        "SELECT count(*), sum(a.n) FROM t a JOIN t b ON a.k = b.k WHERE b.s = 'none'",
        "SELECT a.k, b.n FROM t a LEFT JOIN (SELECT * FROM t WHERE s = 'none') b ON a.k = b.k",
        "SELECT k FROM t WHERE k::BIGINT NOT IN (SELECT n FROM t)",
        "SELECT k FROM t WHERE n NOT IN (SELECT n FROM t WHERE n > 9)",
        "SELECT (SELECT n FROM t WHERE k = 'none'), k FROM t WHERE k = (SELECT max(k) FROM t)",
        "SELECT hbase_encode(n, 'b'), unnest([k, s]) FROM t WHERE k < '0004'",
    ] {
        assert_same(&session.cluster_rows(sql), &memory.rows(sql), sql);
    }
    session.fails("SELECT k, (SELECT n FROM t) FROM t", &["more than one row"]);
}

#[test]
fn only_ballistas_harmless_settings_can_be_changed() {
    let table = numbers();
    let session = client(ballista(), &table.native_url());
    let lossy =
        "SET ballista.shuffle.reader.max_blocks_in_flight_per_address = 2305843009213693952";
    session.fails(lossy, &["cannot be set", "max_partitions_per_task"]);
    session.fails(
        "SET ballista.scheduler.max_partitions_per_task = -1",
        &["whole number"],
    );
    session.fails("SET ballista.shuffle.compression.codec = 'rar'", &["rar"]);
    session.rows("SET ballista.shuffle.compression.codec = 'ZSTD'");
    session.rows("SET ballista.shuffle.sort_based.memory_limit_per_task_bytes = 1");
    let sql = "SELECT s, count(*) FROM t GROUP BY s";
    assert_eq!(session.cluster_rows(sql), in_memory().rows(sql));
}

#[test]
fn settings_reach_the_cluster() {
    let table = numbers();
    let session = client(ballista(), &table.snapshot_url());
    let plan = |sql: &str| session.rows(sql).concat();
    session.rows("SET hbase.split_strategy = 'uniform'");
    // Four splits for each of four cores, rounded up to six in each region.
    let by_default = plan("EXPLAIN SELECT count(*) FROM t");
    assert!(
        by_default.contains("partitions=18, strategy=uniform, rebalance=false"),
        "{by_default}"
    );
    session.rows("SET hbase.splits_per_region = 3");
    let run = plan("EXPLAIN ANALYZE SELECT count(*) FROM t");
    let scan = run
        .lines()
        .find(|line| line.contains("HBaseScanExec"))
        .unwrap();
    assert!(
        scan.contains("partitions=9,") && scan.contains("output_rows=2.00 K"),
        "{run}"
    );

    let live = client(ballista(), &table.native_url());
    let last_two = "SELECT k FROM t ORDER BY k DESC LIMIT 2";
    assert_eq!(live.cluster_rows(last_two), ["1999", "1998"]);
    let run = live.rows(&format!("EXPLAIN ANALYZE {last_two}")).concat();
    assert!(run.contains("limit=2, order=[k@0 DESC]"), "{run}");
}

#[test]
fn a_result_is_no_larger_than_its_rows() {
    let table = numbers();
    let session = client(ballista(), &table.snapshot_url());
    // Small batches of one sort's output, and a batch that Flight would cut.
    for (batch_size, repeats) in [(50, 1), (8192, 20)] {
        session.set("datafusion.execution.batch_size", batch_size);
        let long = format!("arrow_cast(repeat(s, {repeats}), 'Utf8View')");
        let sql = format!("SELECT {long}, [{long}] FROM t ORDER BY n");
        let batches = block_on(async { session.0.sql(&sql).await?.collect().await });
        let views = batches.unwrap().into_iter().flat_map(|batch| {
            let nested = batch.column(1).to_data().child_data()[0].clone();
            [batch.column(0).to_data(), nested]
        });
        let bytes: usize = views
            .map(|data| data.buffers()[1..].iter().map(|b| b.len()).sum::<usize>())
            .sum();
        assert_eq!(bytes, 2 * 100 * repeats * ROWS as usize);
    }
}
