//! What the cluster cannot do stays in the client, above the parts that it can.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};

use super::*;

#[test]
fn tables_and_functions_of_the_client_are_used_there() {
    let (table, memory) = (numbers(), in_memory());
    let session = client(ballista(), &table.native_url());
    for session in [&memory, &session] {
        session.rows("CREATE TABLE m AS VALUES (7), (14), (NULL)");
        session.rows("CREATE VIEW v AS SELECT s, count(*) AS c FROM t GROUP BY s");
        // The executors have another function of this name.
        let same = Arc::new(|arguments: &[ColumnarValue]| Ok(arguments[0].clone()));
        let abs = create_udf(
            "abs",
            vec![DataType::Int64],
            DataType::Int64,
            Volatility::Immutable,
            same,
        );
        session.0.register_udf(abs);
    }
    for sql in [
        "SELECT k FROM t JOIN m ON n = column1",
        "SELECT count(*) FROM t, m",
        "SELECT k, lag(n) OVER (order by k DESC), row_number() OVER (order by k) FROM t",
        "SELECT k, count(*) FILTER (WHERE n > 7) OVER (order by k) FROM t",
        "SELECT k, last_value(n) IGNORE NULLS OVER (order by k) FROM t",
        "SELECT k FROM t ORDER BY k OFFSET 1990",
        "SELECT k FROM t WHERE n > (SELECT 20 * max(column1) FROM m)",
        "SELECT abs(-c) FROM v ORDER BY s",
        "WITH RECURSIVE r AS (SELECT 1 AS i UNION ALL \
         SELECT n FROM r JOIN t ON k::BIGINT = i WHERE n > i) SELECT * FROM r",
    ] {
        let plan = session.explain(sql);
        assert!(
            plan.contains("ClusterQueryExec") && !plan.contains("HBaseScanExec"),
            "{plan}"
        );
        assert_eq!(session.rows(sql), memory.rows(sql), "{sql}");
    }
    assert_eq!(
        session.rows("SELECT count(*) > 0 FROM hbase_splits('t')"),
        ["true"]
    );
}

#[test]
fn a_session_keeps_its_tables_when_it_is_attached() {
    let table = numbers();
    let session = Session::with(&table.native_url(), &definition());
    datafusion_hbase::ballista::attach(&session.0, &ballista().url).unwrap();
    let count = session.cluster_rows("SELECT count(*) FROM t");
    assert_eq!(count, [ROWS.to_string()]);
}

#[test]
fn the_client_writes_what_the_cluster_has_read() {
    let (table, files) = (numbers(), tempfile::tempdir().unwrap());
    let session = client(ballista(), &table.native_url());
    let file = files.path().join("keys.csv");
    session.rows(&format!(
        "COPY (SELECT k FROM t ORDER BY k DESC) TO '{}'",
        file.display()
    ));
    let keys: String = (0..ROWS).rev().map(|row| format!("{row:04}\n")).collect();
    assert_eq!(std::fs::read_to_string(file).unwrap(), format!("k\n{keys}"));

    // The local table makes two jobs of it, and the second must not see the first one's rows.
    session.rows("CREATE TABLE m AS VALUES ('m', 1, 'm')");
    let insert = "INSERT INTO t SELECT k || 'a', n, s FROM t UNION ALL SELECT * FROM m \
                  UNION ALL SELECT k || 'b', n, s FROM t";
    assert!(session.explain(insert).contains("reads all input first"));
    assert_eq!(session.rows(insert), [(2 * ROWS + 1).to_string()]);
    assert_eq!(
        admin()
            .scan(&table, &Default::default())
            .unwrap()
            .iter()
            .filter(|cell| cell.qualifier == b"s")
            .count() as u64,
        3 * ROWS + 1
    );

    session.set("hbase.read_only", true);
    session.fails("INSERT INTO t SELECT * FROM t", &["read-only"]);
}
