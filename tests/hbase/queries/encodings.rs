//! Bytes that do not fit their type, and the columns that are more than one cell.

use datafusion_hbase::sandbox::Edit;

use super::fixture::Fixture;
use super::session::{Definition, Session};
use crate::support::{NO_SPLITS, Table};

#[test]
fn a_cell_of_the_wrong_width_is_an_error_or_null() {
    let table = Table::with(
        NO_SPLITS,
        [
            Edit::put("r1", "f:n", 7_i64.to_be_bytes()),
            Edit::put("r2", "f:n", "42"),
            Edit::put("r3", "f:n", 7_i32.to_be_bytes()),
            Edit::put("r4", "f:n", [0; 9]),
        ],
    );
    let definition = Definition::new("k VARCHAR, n BIGINT", ":key,f:n#b");
    let strict = Fixture::new(&table, definition.clone(), "");
    for (key, length) in [
        ("'r2'", "2 bytes"),
        ("'r3'", "4 bytes"),
        ("'r4'", "9 bytes"),
    ] {
        let words = [&table, key, "column n", length, "hbase.lenient"];
        strict.fails(&format!("SELECT n FROM t WHERE k = {key}"), &words);
    }
    let values = "('r1',7), ('r2',NULL), ('r3',NULL), ('r4',NULL)";
    let t = Fixture::new(&table, definition.option("hbase.lenient", true), values);
    t.check("SELECT n FROM t", &["7", "NULL", "NULL", "NULL"]);
    t.keys("n IS NULL", &["r2", "r3", "r4"]);
    t.keys("n >= 0", &["r1"]);
}

#[test]
fn every_key_read_is_validated() {
    let keys: [&[u8]; 4] = [&[0, 1], &[0, 1, 0], &[0, 1, 1], &[0, 2]];
    let table = Table::with(NO_SPLITS, keys.map(|k| Edit::put(k, "f:v", "1")));
    let definition = Definition::new("k SMALLINT, v INT", ":key#b,f:v");
    let strict = Fixture::new(&table, definition.clone(), "");
    strict.fails("SELECT count(*) FROM t", &["key column k", "3 bytes"]);
    let t = Fixture::new(
        &table,
        definition.option("hbase.lenient", true),
        "(1,1), (2,1)",
    );
    t.check("SELECT count(*) FROM t", &["2"]);
    t.check("SELECT k FROM t WHERE k > 0 LIMIT 2", &["1", "2"]);
}

#[test]
fn the_same_bytes_differ_by_encoding() {
    let cells = [("r1", [0xFF; 4]), ("r2", [0x80, 0, 0, 1]), ("r3", *b"1234")];
    let table = Table::with(NO_SPLITS, cells.map(|(k, n)| Edit::put(k, "f:n", n)));
    let definition = Definition::new("k VARCHAR, j INT, p INT", ":key,f:n#b,f:n#phoenix");
    let values = "('r1',-1,2147483647), ('r2',-2147483647,1), ('r3',825373492,-1322110156)";
    let t = Fixture::new(&table, definition, values);
    t.agree("SELECT * FROM t");
    t.keys("j < 0 AND p > 1", &["r1"]);
}

#[test]
fn qualifiers_may_hold_any_bytes() {
    let names: [&[u8]; 3] = [b"f:a:b,c#d", b"f:\x00\xFF", b"f:"];
    let edits = names
        .iter()
        .zip(["1", "2", "3"])
        .map(|(name, v)| Edit::put("r", name, v));
    let table = Table::with(NO_SPLITS, edits.chain([Edit::put("s", "f:x", "4")]));
    let mapping = r":key,f:a\x3Ab\x2Cc\x23d,f:\x00\xff,f:#unnamed";
    let definition = Definition::new("k VARCHAR, a VARCHAR, b VARCHAR, c VARCHAR", mapping);
    let t = Fixture::new(
        &table,
        definition,
        "('r','1','2','3'), ('s',NULL,NULL,NULL)",
    );
    t.agree("SELECT * FROM t");
    t.agree("SELECT c FROM t WHERE c IS NOT NULL");
    t.agree("SELECT * FROM t WHERE a = '1' AND b = '2' AND c = '3'");
}

#[test]
fn a_family_or_a_prefix_is_a_map() {
    let cells = [
        ("a", "f:p1", "x"),
        ("a", "f:p2", "y"),
        ("a", "f:q", "z"),
        ("b", "g:n", "5"),
    ];
    let table = Table::with(
        NO_SPLITS,
        cells.map(|(k, column, v)| Edit::put(k, column, v)),
    );
    let columns = "k VARCHAR, p MAP(BIGINT, VARCHAR), g MAP(VARCHAR, BIGINT)";
    let definition = Definition::new(columns, ":key,f:p.*,g:#s:s");
    let t = Fixture::new(
        &table,
        definition.option("hbase.columns.mapping.prefix.hide", true),
        "",
    );
    for session in t.sessions() {
        assert_eq!(
            session.rows("SELECT * FROM t"),
            ["a,{1: x, 2: y},{}", "b,{},{n: 5}"]
        );
        assert_eq!(session.rows("SELECT g['n'] FROM t"), ["5", "NULL"]);
        assert_eq!(session.rows("SELECT k FROM t WHERE p[2] = 'y'"), ["a"]);
    }
}

#[test]
fn a_table_can_be_read_at_an_earlier_time() {
    let table = Table::create(|spec| spec.family_attribute("f", "VERSIONS", 3));
    let cells = [
        ("a", "f:v", 10),
        ("a", "f:v", 20),
        ("a", "f:w", 15),
        ("b", "f:v", 30),
    ];
    table.write(cells.map(|(k, column, time)| Edit::put(k, column, time.to_string()).at(time)));
    let definition = Definition::new(
        "k VARCHAR, v VARCHAR, w INT, at BIGINT",
        ":key,f:v,f:w,:timestamp",
    );
    for (option, time, values) in [
        (
            "hbase.as_of",
            "1970-01-01T00:00:00.030Z",
            "('a','20',15,20), ('b','30',NULL,30)",
        ),
        ("hbase.as_of", "19", "('a','10',15,15)"),
        ("hbase.time_until", "15", "('a','10',NULL,10)"),
        (
            "hbase.time_from",
            "20",
            "('a','20',NULL,20), ('b','30',NULL,30)",
        ),
    ] {
        let mut t = Fixture::new(&table, definition.clone().option(option, time), values);
        if option == "hbase.time_from" {
            for (_, thrift) in [t.sources.remove(0), t.on_ballista.remove(0)] {
                thrift.fails("SELECT * FROM t", &["no lower time bound", "hbase://"]);
            }
        }
        t.agree("SELECT k, at FROM t");
        t.agree("SELECT count(*) FROM t");
        t.agree("SELECT * FROM t WHERE v = '10'");
    }
}

#[test]
fn functions_convert_bytes() {
    let session = Session::new();
    let sql = "SELECT hbase_decode(X'80000001', 'INT', 'phoenix'), \
               hbase_decode(X'C10233', 'decimal(5, 2)', '#phoenix'), \
               hbase_try_decode(X'01', 'INT', 'b'), hbase_decode(NULL, 'DATE', 's'), \
               hbase_encode(1::SMALLINT, 'ordered#desc')";
    assert_eq!(session.rows(sql), ["1,1.50,NULL,NULL,d57ffe"]);
    let sql =
        "SELECT hbase_decode(hbase_encode(column1, 'b'), 'BIGINT', 'b') FROM (VALUES (-2), (NULL))";
    assert_eq!(session.rows(sql), ["-2", "NULL"]);
    session.fails(
        "SELECT hbase_decode(X'01', 'INT', 'b')",
        &["\\x01", "hbase_try_decode"],
    );
    session.fails(
        "SELECT hbase_decode(X'01', 'INT) + (1', 'b')",
        &["no SQL type"],
    );
    session.fails(
        "SELECT hbase_decode(X'01', 'INT', 'avro')",
        &["no encoding"],
    );
    session.fails(
        "SELECT hbase_encode(-1, 'phoenix_unsigned')",
        &["'-1'", "range"],
    );
}
