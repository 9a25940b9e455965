//! Random joins, unions, groups and windows. `HBASE_TEST_PLANS` sets how many run.

use fastrand::Rng;

use super::*;

/// DataFusion 55 takes a column for constant after a full join if it was before, and sorts wrongly.
fn can_be_sorted(sql: &str) -> bool {
    !sql.contains("FULL")
}

/// A query with the columns `a` and `b`.
fn relation(rng: &mut Rng, depth: usize) -> String {
    let pick = |rng: &mut Rng, choices: &[&'static str]| *rng.choice(choices).unwrap();
    if depth == 0 {
        let filter = match rng.u8(..12) {
            0 => return "SELECT 7 AS a, 14 AS b".into(),
            1 => return "SELECT * FROM (VALUES (0, 1), (7, NULL), (NULL, 7)) AS v (a, b)".into(),
            2 => "k < ''",
            3 => "s = 'none'",
            4 => "k = '0301'",
            5 => "k < '0020'",
            _ => pick(
                rng,
                &[
                    "k LIKE '%00'",
                    "k LIKE '%17'",
                    "n < 3",
                    "k LIKE '%55' AND n IS NULL",
                ],
            ),
        };
        return format!("SELECT k::BIGINT % 23 AS a, n % 17 AS b FROM t WHERE {filter}");
    }
    let depths = [rng.usize(..depth), depth - 1];
    let side = rng.usize(..2);
    let (x, y) = (relation(rng, depths[side]), relation(rng, depths[1 - side]));
    let condition = pick(
        rng,
        &[
            "x.a = y.a",
            "x.b = y.b",
            "x.a = y.a AND x.b = y.b",
            "x.a = y.b AND x.b < y.a",
            "x.b IS NOT DISTINCT FROM y.b",
            "x.a > y.a + 15",
        ],
    );
    let not = pick(rng, &["", "NOT"]);
    match rng.u8(..14) {
        0..4 => {
            let join = pick(rng, &["INNER", "LEFT", "RIGHT", "FULL"]);
            let columns = pick(rng, &["x.a, y.b", "x.a, y.a AS b", "y.b AS a, x.b"]);
            format!("SELECT {columns} FROM ({x}) x {join} JOIN ({y}) y ON {condition}")
        }
        4 => {
            let or = pick(rng, &["", "OR x.a = 7"]);
            format!(
                "SELECT * FROM ({x}) x WHERE {not} EXISTS (SELECT 1 FROM ({y}) y WHERE {condition}) {or}"
            )
        }
        5 => format!(
            "SELECT * FROM ({x}) x WHERE b {not} IN (SELECT {} FROM ({y}) y)",
            pick(rng, &["a", "b"])
        ),
        6 => format!("SELECT a, (SELECT count(*) FROM ({y}) y WHERE y.a = x.a) AS b FROM ({x}) x"),
        7..10 => {
            let operator = pick(
                rng,
                &["UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT"],
            );
            format!("({x}) {operator} ({y})")
        }
        10 => format!(
            "SELECT a, count(b) AS b FROM ({x}) x GROUP BY {}",
            pick(rng, &["a", "ROLLUP (a)"])
        ),
        11 => format!("SELECT count(*) AS a, sum(DISTINCT b) AS b FROM ({x}) x"),
        12 if can_be_sorted(&x) => format!(
            "SELECT * FROM (SELECT * FROM ({x}) x order by a, b LIMIT 9 OFFSET {})",
            rng.u8(..3)
        ),
        _ if !can_be_sorted(&x) => x,
        _ => {
            let window = pick(
                rng,
                &[
                    "PARTITION BY a",
                    "order by a",
                    "",
                    "order by a RANGE BETWEEN 2 PRECEDING AND CURRENT ROW",
                ],
            );
            format!("SELECT a, sum(b) OVER ({window}) AS b FROM ({x}) x")
        }
    }
}

#[test]
fn random_plans_agree_with_memory() {
    let (table, memory) = (numbers(), in_memory());
    let session = client(ballista(), &table.snapshot_url());
    let (first, count) = (
        count_from_env("HBASE_TEST_SEED", 0),
        count_from_env("HBASE_TEST_PLANS", 100),
    );
    let mut found = 0;
    for seed in first..first + count {
        let mut rng = Rng::with_seed(seed);
        let depth = rng.usize(1..=3);
        let sql = relation(&mut rng, depth);
        let sql = match rng.u8(..6) {
            0 => format!("SELECT count(*) FROM ({sql})"),
            1 if can_be_sorted(&sql) => {
                format!("SELECT * FROM ({sql}) ORDER BY b DESC, a LIMIT 30")
            }
            _ => sql,
        };
        session.split(
            ["region", "uniform", "auto"][rng.usize(..3)],
            [1, 2][rng.usize(..2)],
            true,
        );
        session.set("datafusion.execution.target_partitions", rng.usize(1..8));
        session.set(
            "ballista.scheduler.max_partitions_per_task",
            rng.usize(1..=2),
        );
        // DataFusion cannot plan every subquery.
        let Ok(expected) = memory.try_rows(&sql) else {
            continue;
        };
        let rows = session.try_rows(&sql).map_err(|error| error.to_string());
        let (rows, expected) = (
            rows.map(|rows| comparable(&sql, rows)),
            comparable(&sql, expected),
        );
        assert_eq!(rows.as_ref(), Ok(&expected), "seed {seed}: {sql}");
        found += u64::from(!expected.is_empty());
    }
    assert!(found > count / 2);
}

/// Each of these hangs, fails or gives other rows on Ballista as it comes.
#[test]
fn plans_that_ballista_gets_wrong_are_right() {
    let (table, memory) = (numbers(), in_memory());
    let session = client(ballista(), &table.snapshot_url());
    session.split("region", 1, true);
    session.set("ballista.scheduler.max_partitions_per_task", 1);
    session.set("datafusion.optimizer.prefer_hash_join", false);
    let tables = "WITH few AS (SELECT k::BIGINT AS a, n AS b FROM t WHERE n < 3), \
                  none AS (SELECT k::BIGINT AS a, n AS b FROM t WHERE k < ''), \
                  single AS (SELECT k::BIGINT AS a, n AS b FROM t WHERE k = '0301'), \
                  const AS (SELECT 7 AS a, 14 AS b)";
    for query in [
        "SELECT x.a, y.b FROM none x RIGHT JOIN few y ON x.a = y.a",
        "SELECT * FROM few UNION ALL SELECT a, sum(b) OVER () FROM few",
        "SELECT x.a, y.b FROM few x FULL JOIN few y ON x.a = y.b AND x.b < y.a",
        "SELECT x.a, y.b FROM single x LEFT JOIN few y ON x.a > y.a",
        "SELECT a, sum(b) OVER (PARTITION BY a) FROM (SELECT * FROM few order by a LIMIT 9)",
        "SELECT count(*) FROM t, (SELECT * FROM (VALUES (1), (2), (3)) LIMIT 1)",
        "SELECT count(*), sum(z.b) FROM (SELECT x.a AS p, y.a AS q FROM few x JOIN few y ON x.a = y.a \
         JOIN few w ON x.b = w.b) u JOIN few v ON p = v.a JOIN few z ON q = z.a",
        "SELECT q, count(*), sum(count(*)) OVER (PARTITION BY q) FROM (SELECT x.b AS p, y.b AS q FROM few x JOIN few y \
         ON x.a = y.a AND x.b = y.b) u JOIN few v ON p = v.b GROUP BY q",
        "SELECT a, count(*) FROM (SELECT * FROM (SELECT n AS a FROM t WHERE k < '0020') \
         order by a LIMIT 9 OFFSET 1) GROUP BY ROLLUP (a)",
        "SELECT x.b, count(y.a) OVER (PARTITION BY x.b) FROM (SELECT * FROM few WHERE b = 1) x \
         LEFT JOIN few y ON x.b = y.b",
        "SELECT x.a, sum(y.b) OVER (PARTITION BY x.a) FROM const x LEFT JOIN few y ON x.a = y.a",
        "SELECT x.a, count(y.b) FROM none x RIGHT JOIN const y ON x.b = y.b GROUP BY x.a",
        "SELECT count(*) FROM (SELECT x.a FROM few x JOIN const y ON x.a > y.a UNION ALL SELECT a FROM few)",
        "SELECT a, sum(b) OVER (order by a) FROM (SELECT * FROM few UNION ALL SELECT * FROM const)",
    ] {
        let sql = format!("{tables} {query}");
        assert_eq!(session.cluster_rows(&sql), memory.rows(&sql), "{query}");
    }
}
