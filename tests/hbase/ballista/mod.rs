//! A scheduler and two executors, as separate processes. The query suite runs on them too.

mod answers;
mod credentials;
mod failures;
mod local_parts;
mod plans;
mod skew;

use datafusion_hbase::sandbox::Edit;

use crate::queries::session::{Definition, Session, comparable};
use crate::support::*;

const ROWS: u64 = 2000;

fn definition() -> Definition {
    Definition::new("k VARCHAR, n BIGINT, s VARCHAR", ":key,f:n,f:s")
}

fn cells(row: u64) -> (String, Option<u64>, String) {
    let number = (!row.is_multiple_of(11)).then_some(row * 7 % 300);
    (format!("{row:04}"), number, format!("{:0100}", row % 13))
}

/// Three regions of `ROWS` rows.
fn numbers() -> Table {
    let edits = (0..ROWS).map(cells).flat_map(|(key, number, text)| {
        let number = number.map(|number| Edit::put(&key, "f:n", number.to_string()));
        number.into_iter().chain([Edit::put(&key, "f:s", text)])
    });
    Table::with(["0300", "1500"], edits)
}

/// The same rows as `t` in a MemTable.
fn in_memory() -> Session {
    let session = Session::new();
    session.rows(&format!(
        "CREATE TABLE t AS SELECT lpad(value::VARCHAR, 4, '0') AS k, \
         CASE WHEN value % 11 > 0 THEN value * 7 % 300 END AS n, \
         lpad((value % 13)::VARCHAR, 100, '0') AS s FROM range({ROWS})"
    ));
    session
}

/// A session on `cluster` with the table `t`, in small splits.
fn client(cluster: &Ballista, url: &str) -> Session {
    let session = Session::on(cluster).define(url, &definition());
    session.set("hbase.min_split_bytes", 0);
    session
}

fn rows_read(table: &Table) -> u64 {
    let counters = admin().counters(table).unwrap();
    counters.rows_returned + counters.rows_filtered
}

#[track_caller]
fn assert_same(found: &[String], expected: &[String], context: &str) {
    let difference = found.iter().zip(expected).find(|(a, b)| a != b);
    assert_eq!(
        (found.len(), difference),
        (expected.len(), None),
        "{context}"
    );
}
