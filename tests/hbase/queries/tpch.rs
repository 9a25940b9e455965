//! TPC-H, loaded by INSERT. `HBASE_TEST_TPCH_THOUSANDTHS` sets the scale factor.

use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatchReader;
use datafusion::catalog::MemTable;
use tpchgen::distribution::Distributions;
use tpchgen::generators::*;
use tpchgen::q_and_a::queries::query;
use tpchgen::text::TextPool;
use tpchgen_arrow::*;

use super::session::{Definition, SOURCES, Session};
use crate::support::{Table, ballista, count_from_env};

/// The specification's values, but for a few that would find no rows at a small scale.
const PARAMETERS: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "PERU|CANADA",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "PERU|0.001",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#13|JUMBO PKG",
    "250",
    "Brand#12|Brand#23|Brand#33|1|10|20",
    "f|1994-01-01|PERU",
    "PERU",
    "13|31|23|29|30|18|17",
];

/// Each table's name, key columns and rows.
fn tables(scale: f64) -> [(&'static str, &'static [usize], Box<dyn RecordBatchReader>); 8] {
    // The generators' own pool of text has 300 MiB.
    static TEXT: LazyLock<TextPool> =
        LazyLock::new(|| TextPool::new(1 << 18, Distributions::static_default()));
    let (words, text) = (Distributions::static_default(), &*TEXT);
    macro_rules! rows {
        ($arrow:ident, $generator:ident $(, $argument:expr)*) => {
            Box::new($arrow::new($generator::new_with_distributions_and_text_pool(
                $($argument,)* words, text,
            )))
        };
    }
    let partsupp = PartSuppGenerator::new_with_text_pool(scale, 1, 1, text);
    [
        ("region", &[0], rows!(RegionArrow, RegionGenerator)),
        ("nation", &[0], rows!(NationArrow, NationGenerator)),
        ("part", &[0], rows!(PartArrow, PartGenerator, scale, 1, 1)),
        (
            "supplier",
            &[0],
            rows!(SupplierArrow, SupplierGenerator, scale, 1, 1),
        ),
        // At a small scale, a part can have one supplier twice.
        (
            "partsupp",
            &[0, 1, 2],
            Box::new(PartSuppArrow::new(partsupp)),
        ),
        (
            "customer",
            &[0],
            rows!(CustomerArrow, CustomerGenerator, scale, 1, 1),
        ),
        (
            "orders",
            &[0],
            rows!(OrderArrow, OrderGenerator, scale, 1, 1),
        ),
        (
            "lineitem",
            &[0, 3],
            rows!(LineItemArrow, LineItemGenerator, scale, 1, 1),
        ),
    ]
}

fn sql(number: usize) -> String {
    let mut sql = query(number as i32).unwrap().replace("day (3)", "day");
    let parameters: Vec<_> = PARAMETERS[number - 1].split('|').collect();
    for (place, value) in parameters.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", place + 1), value);
    }
    let statements: Vec<_> = sql.split(';').collect();
    match statements[0].split_once("create view") {
        Some((_, view)) => {
            let (name, body) = view.split_once(") as").unwrap();
            format!("with {name}) as ({body}) {}", statements[1]).replace("revenue:s", "revenue")
        }
        None => statements[0].into(),
    }
}

#[test]
fn all_queries_equal_their_answers_in_memory() {
    let scale = count_from_env("HBASE_TEST_TPCH_THOUSANDTHS", 4) as f64 / 1000.0;
    let memory = Session::new();
    let sessions = SOURCES.map(|_| Session::new());
    let on_ballista = ["native", "snapshot"].map(|source| (source, Session::on(ballista())));
    let mut stored = Vec::new();
    for (index, (name, key, rows)) in tables(scale).into_iter().enumerate() {
        let schema = rows.schema();
        let encoding = ["b", "phoenix", "s"][index % 3];
        let (mut columns, mut entries) = (Vec::new(), Vec::new());
        for (place, field) in schema.fields().iter().enumerate() {
            let sql_type = match field.data_type().to_string().as_str() {
                "Int32" => "INT",
                "Int64" => "BIGINT",
                "Date32" => "DATE",
                "Utf8View" => "VARCHAR",
                _ => "DECIMAL(15, 2)",
            };
            columns.push(format!("{} {sql_type}", field.name()));
            entries.push(match key.contains(&place) {
                true => format!(":key#{}", ["b", "ordered"][index % 2]),
                false => format!("f:{place}#{encoding}"),
            });
        }
        let definition = Definition::new(&columns.join(", "), &entries.join(","));
        let rows = MemTable::try_new(schema, vec![rows.map(Result::unwrap).collect()]);
        memory
            .0
            .register_table(name, Arc::new(rows.unwrap()))
            .unwrap();

        let table = Table::create(|spec| spec.family("f"));
        memory.rows(&definition.statement(&format!("to_{name}"), &SOURCES[index % 2].1(&table)));
        let written = memory.rows(&format!("INSERT INTO to_{name} SELECT * FROM {name}"));
        assert_eq!(
            written,
            memory.rows(&format!("SELECT count(*) FROM {name}"))
        );
        for (session, (source, url)) in sessions.iter().zip(SOURCES) {
            let statement = definition.statement(name, &url(&table));
            session.rows(&statement);
            if let Some((_, session)) = on_ballista.iter().find(|(name, _)| *name == source) {
                session.rows(&statement);
            }
        }
        stored.push(table);
    }
    for number in 1..=22 {
        let sql = sql(number);
        let expected = memory.rows(&sql);
        let is_empty = expected.is_empty() || expected == ["NULL"];
        assert!(
            !is_empty,
            "query {number} finds nothing, and so shows nothing"
        );
        for (session, (source, _)) in sessions.iter().zip(SOURCES) {
            assert_eq!(session.rows(&sql), expected, "query {number} on {source}");
        }
        for (source, session) in &on_ballista {
            session.split("auto", 7, true);
            assert_eq!(
                session.cluster_rows(&sql),
                expected,
                "query {number} on Ballista, {source}"
            );
        }
    }
}
