//! `hbase_cells`, against the Java client's scan.

use datafusion_hbase::sandbox::{Edit, ScanSpec};

use super::fixture::{PARTITIONS, STRATEGIES, rows_scanned};
use super::session::{Definition, SOURCES, Session};
use crate::support::{Table, admin};

/// Some columns have more versions than their family keeps, in files that no compaction has joined.
fn history() -> Table {
    let table = Table::create(|spec| {
        let spec = spec.family_attribute("f", "VERSIONS", 3).family("g");
        spec.attribute("COMPACTION_ENABLED", false).splits(["c"])
    });
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..3 {
        table.write((0..40).map(|step| {
            let row = rng.choice(["a", "b", "c", "d"]).unwrap();
            let column = rng.choice(["f:", "f:p", "f:pq", "f:z", "g:p"]).unwrap();
            Edit::put(row, column, format!("v{step}")).at(round * 40 + step)
        }));
        table.write([Edit::delete_column("b", "f:p").at(round * 40 + 10)]);
        admin().flush(&table).unwrap();
    }
    table
}

fn as_java_sees(table: &Table, versions: u32) -> Session {
    let cells = admin().scan(
        table,
        &ScanSpec {
            versions,
            ..ScanSpec::default()
        },
    );
    let rows = cells.unwrap().into_iter().map(|cell| {
        let [key, family, qualifier, value] = [cell.row, cell.family, cell.qualifier, cell.value]
            .map(|bytes| String::from_utf8(bytes).unwrap());
        format!(
            "('{key}', '{family}', '{qualifier}', {}, '{value}')",
            cell.timestamp
        )
    });
    let session = Session::new();
    session.rows("CREATE TABLE c (\"key\" BYTEA, family VARCHAR, qualifier BYTEA, timestamp BIGINT, value BYTEA)");
    session.rows(&format!(
        "INSERT INTO c VALUES {}",
        Vec::from_iter(rows).join(", ")
    ));
    session
}

const QUERIES: [&str; 10] = [
    "SELECT * FROM c",
    "SELECT count(*) FROM c",
    "SELECT count(*) FROM (SELECT value FROM c LIMIT 7)",
    "SELECT key FROM c ORDER BY key DESC LIMIT 12",
    "SELECT value FROM c WHERE key > 'a' AND key <> 'c'",
    "SELECT * FROM c WHERE family = 'f' AND qualifier IN ('', 'pq')",
    "SELECT * FROM c WHERE qualifier::VARCHAR LIKE 'p%' OR qualifier = 'z'",
    "SELECT * FROM c WHERE timestamp BETWEEN 30 AND 90",
    "SELECT * FROM c WHERE timestamp > 100 OR family = 'g'",
    "SELECT * FROM c WHERE family = 'none'",
];

#[test]
fn every_version_is_listed_as_java_lists_it() {
    let (table, on_ballista) = (history(), Session::on(crate::support::ballista()));
    for (versions, argument) in [(u32::MAX, ""), (2, ", 2"), (1, ", 1")] {
        let java = as_java_sees(&table, versions);
        for (source, url) in SOURCES {
            let session = Session::new();
            let cells = format!("hbase_cells('{}'{argument})", url(&table));
            if source == "thrift" && versions > 1 {
                session.fails(
                    &format!("SELECT * FROM {cells}"),
                    &["older versions", "hbase://"],
                );
                continue;
            }
            for (turn, sql) in QUERIES.iter().enumerate() {
                for push_down in [true, false] {
                    session.split(STRATEGIES[turn % 5], PARTITIONS[turn % 3], push_down);
                    let found = session.rows(&sql.replace("FROM c", &format!("FROM {cells}")));
                    assert_eq!(
                        found,
                        java.rows(sql),
                        "{sql} on {source}, {versions}, {push_down}"
                    );
                }
                if turn % 3 == 0 {
                    let found =
                        on_ballista.cluster_rows(&sql.replace("FROM c", &format!("FROM {cells}")));
                    assert_eq!(found, java.rows(sql), "{sql} on Ballista, {source}");
                }
            }
        }
    }
}

#[test]
fn a_defined_table_lends_its_location() {
    let table = history();
    let session = Session::with(&table.native_url(), &Definition::new("k VARCHAR", ":key"));
    let filter = "WHERE key = 'a' AND family = 'f' AND qualifier = 'p' AND timestamp >= 5";
    let expected = as_java_sees(&table, 3).rows(&format!("SELECT value FROM c {filter}"));
    let sql = format!("SELECT value FROM hbase_cells('t') {filter}");
    assert_eq!(rows_scanned(&session, &sql), (expected, 3));
    session.fails("SELECT * FROM hbase_cells('nope')", &["nope"]);
    session.fails("SELECT * FROM hbase_cells('t', 0)", &["versions"]);
}
