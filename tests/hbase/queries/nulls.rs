//! Which rows exist, and what a missing or empty cell means.

use datafusion_hbase::sandbox::Edit;

use super::fixture::Fixture;
use super::session::Definition;
use crate::support::{NO_SPLITS, Table};

fn sparse_rows() -> Table {
    let cells = [("r1", "f:a", "1"), ("r2", "f:b", "2"), ("r3", "g:z", "3")];
    Table::with(["r2"], cells.map(|(k, column, v)| Edit::put(k, column, v)))
}

#[test]
fn the_selected_columns_do_not_change_the_rows() {
    let table = sparse_rows();
    let definition = Definition::new("k VARCHAR, a VARCHAR", ":key,f:a");
    let t = Fixture::new(&table, definition, "('r1','1'), ('r2',NULL)");
    t.check("SELECT count(*) FROM t", &["2"]);
    t.check("SELECT a FROM t", &["1", "NULL"]);
    t.check("SELECT count(*), count(a) FROM t", &["2,1"]);

    let definition = Definition::new("k VARCHAR, a VARCHAR, z VARCHAR", ":key,f:a,g:z");
    let t = Fixture::new(
        &table,
        definition,
        "('r1','1',NULL), ('r2',NULL,NULL), ('r3',NULL,'3')",
    );
    t.check("SELECT count(*) FROM t", &["3"]);
    t.check("SELECT a FROM t", &["1", "NULL", "NULL"]);
    t.check("SELECT count(*), count(a) FROM t", &["3,1"]);

    let t = Fixture::new(
        &table,
        Definition::new("k VARCHAR", ":key"),
        "('r1'), ('r2'), ('r3')",
    );
    t.check("SELECT k FROM t", &["r1", "r2", "r3"]);
}

#[test]
fn skipping_the_later_cells_of_a_row_loses_nothing() {
    let rows = [
        ("r1", "a b b2 c z"),
        ("r2", "z"),
        ("r3", "b2 z"),
        ("r4", "a c"),
    ];
    let cells = rows.iter().flat_map(|(key, names)| {
        names
            .split(' ')
            .map(move |name| Edit::put(key, format!("f:{name}"), name))
    });
    let table = Table::with(NO_SPLITS, cells);
    let definition = Definition::new(
        "k VARCHAR, b VARCHAR, c VARCHAR, m MAP(VARCHAR, VARCHAR)",
        ":key,f:b,f:c,f:b.*",
    );
    let values = "('r1', 'b', 'c', MAP {'b': 'b', 'b2': 'b2'}), ('r2', NULL, NULL, NULL), \
                  ('r3', NULL, NULL, MAP {'b2': 'b2'}), ('r4', NULL, 'c', NULL)";
    let t = Fixture::new(&table, definition, values);
    for columns in ["b", "b, c", "m['b2']"] {
        t.agree(&format!("SELECT k, {columns} FROM t"));
        t.agree(&format!("SELECT k, {columns} FROM t ORDER BY k DESC"));
    }
}

#[test]
fn a_query_that_cannot_tell_skips_rows_without_its_columns() {
    let table = sparse_rows();
    let definition = Definition::new("k VARCHAR, a INT, z INT", ":key,f:a,g:z");
    let t = Fixture::new(
        &table,
        definition,
        "('r1',1,NULL), ('r2',NULL,NULL), ('r3',NULL,3)",
    );
    for (sql, can_tell) in [
        ("SELECT sum(a) FROM t", false),
        ("SELECT sum(a * 2), max(z) FROM t WHERE k <> 'x'", false),
        (
            "SELECT count(DISTINCT b) FROM (SELECT a + 1 AS b FROM t) s",
            false,
        ),
        ("SELECT avg(a) FROM t WHERE z IS NULL", false),
        ("SELECT k FROM t WHERE a > 0 OR z > 0", false),
        ("SELECT sum(a), count(*) FROM t", true),
        ("SELECT sum(a), max(k) FROM t", true),
        ("SELECT sum(coalesce(a, 5)) FROM t", true),
        ("SELECT array_length(array_agg(a)) FROM t", true),
        ("SELECT k, sum(a) FROM t GROUP BY k", true),
        (
            "SELECT sum(n) FROM (SELECT a, count(*) AS n FROM t GROUP BY a)",
            true,
        ),
        (
            "SELECT sum(z) FROM (SELECT z FROM t ORDER BY k LIMIT 2)",
            true,
        ),
    ] {
        t.agree(sql);
        for session in t.sessions() {
            let plan = session.explain(sql);
            assert_eq!(plan.contains("row_existence"), can_tell, "{sql}: {plan}");
        }
    }
}

#[test]
fn the_row_marker_defines_existence() {
    let table = sparse_rows();
    table.write([Edit::put("r2", "g:m", ""), Edit::put("r4", "g:m", "")]);
    let definition = Definition::new("k VARCHAR, a VARCHAR, b VARCHAR", ":key,f:a,f:b");
    let definition = definition.option("hbase.row_marker", "g:m");
    let t = Fixture::new(&table, definition, "('r2',NULL,'2'), ('r4',NULL,NULL)");
    t.check("SELECT count(*) FROM t", &["2"]);
    t.check("SELECT * FROM t ORDER BY k LIMIT 1", &["r2,NULL,2"]);
    t.check("SELECT count(a) FROM (SELECT a FROM t LIMIT 1)", &["0"]);
    t.check(
        "SELECT count(*) FROM (SELECT a FROM t LIMIT 2) WHERE a IS NULL",
        &["2"],
    );
    t.keys("a = '1'", &[]);
    t.keys("b IS NULL", &["r4"]);
}

#[test]
fn is_null_does_not_depend_on_push_down() {
    let table = Table::create(|spec| spec.family_attribute("f", "VERSIONS", 2));
    let cells = [
        ("r1", "f:a", "x"),
        ("r1", "f:b", "1"),
        ("r2", "f:b", "2"),
        ("r3", "f:a", "y"),
        ("r3", "f:b", "3"),
    ];
    table.write(cells.map(|(k, column, v)| Edit::put(k, column, v).at(1)));
    let definition = Definition::new("k VARCHAR, a VARCHAR, b VARCHAR", ":key,f:a,f:b");
    let values = "('r1','x','1'), ('r2',NULL,'2'), ('r3','y','3')";
    let t = Fixture::new(&table, definition.clone(), values);
    t.check("SELECT b FROM t WHERE a IS NULL", &["2"]);
    t.check("SELECT b FROM t WHERE a = 'x'", &["1"]);
    t.check("SELECT b FROM t WHERE a <> 'x'", &["3"]);
    t.check("SELECT b FROM t WHERE NOT (a = 'x')", &["3"]);
    t.check("SELECT b FROM t WHERE a IS DISTINCT FROM 'x'", &["2", "3"]);

    table.write([Edit::put("r1", "f:a", "y").at(2)]);
    let t = Fixture::new(&table, definition, &values.replace('x', "y"));
    t.check("SELECT b FROM t WHERE a = 'x'", &[]);
}

#[test]
fn an_empty_cell_is_empty_text_or_a_null_number() {
    let table = Table::with(
        NO_SPLITS,
        [
            Edit::put("r1", "f:s", ""),
            Edit::put("r1", "f:n", ""),
            Edit::put("r2", "f:s", "x"),
            Edit::put("r2", "f:n", 4_i32.to_be_bytes()),
            Edit::put("r3", "f:n", 9_i32.to_be_bytes()),
        ],
    );
    let definition = Definition::new("k VARCHAR, s VARCHAR, n INT", ":key,f:s,f:n#b");
    let t = Fixture::new(
        &table,
        definition,
        "('r1','',NULL), ('r2','x',4), ('r3',NULL,9)",
    );
    t.keys("s = ''", &["r1"]);
    t.keys("s IS NULL", &["r3"]);
    t.keys("n < 5", &["r2"]);
    t.keys("n IS NULL", &["r1"]);

    let strict = Definition::new("k VARCHAR, s VARCHAR NOT NULL", ":key,f:s");
    Fixture::new(&table, strict, "")
        .fails("SELECT s FROM t", &["row 'r3'", "column s", "NOT NULL"]);
}
