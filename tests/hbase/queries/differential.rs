//! Random mappings, sparse rows and predicates. `HBASE_TEST_QUERIES` sets how many queries run.

use std::collections::HashSet;

use fastrand::Rng;

use super::fixture::{PARTITIONS, STRATEGIES};
use super::session::{Definition, SOURCES, Session, comparable};
use crate::support::{Table, admin, ballista, count_from_env};

const QUERIES_PER_TABLE: u64 = 50;
const NUMBERS: &[&str] = &["s", "b", "phoenix", "phoenix_unsigned", "ordered"];
const TIMES: &[&str] = &["s", "spark", "flink", "phoenix", "phoenix_date"];

/// A type, its encodings, and values as text.
type Kind = (
    &'static str,
    &'static [&'static str],
    &'static [&'static str],
);

const TEXT: Kind = (
    "VARCHAR",
    &["s", "s", "s#char=3", "flink", "phoenix", "ordered"],
    &[
        "", "a", "a ", "aa", "ab", "a|", "a\u{1}", "b", "é", "it''s", "null",
    ],
);
const KINDS: [Kind; 11] = [
    TEXT,
    TEXT,
    (
        "VARBINARY",
        &["s", "b", "b#width=2", "ordered"],
        &["", "a", "a\0", "\0\0", "ab", "é"],
    ),
    ("BOOLEAN", &["s", "b", "java"], &["true", "false"]),
    (
        "TINYINT",
        NUMBERS,
        &["-128", "-1", "0", "1", "39", "124", "127"],
    ),
    (
        "INT",
        &["s#width=3", "b", "ordered"],
        &["-7", "-1", "0", "1", "9", "10", "256"],
    ),
    (
        "BIGINT",
        NUMBERS,
        &[
            "-9223372036854775808",
            "-1",
            "0",
            "1",
            "255",
            "9223372036854775807",
        ],
    ),
    (
        "DOUBLE",
        NUMBERS,
        &[
            "-inf", "-2.5", "-1", "-0.0", "0", "1e-300", "1.5", "inf", "NaN",
        ],
    ),
    (
        "DECIMAL(12, 3)",
        NUMBERS,
        &["-100", "-1.5", "-1", "0", "0.001", "1", "1.5", "100.01"],
    ),
    (
        "DATE",
        TIMES,
        &["1900-01-01", "1969-12-31", "1970-01-01", "2024-02-29"],
    ),
    (
        "TIMESTAMP",
        TIMES,
        &[
            "1969-12-31T23:59:59.999",
            "1970-01-01T00:00:00",
            "2024-02-29T12:00:00.0005",
        ],
    ),
];

struct Case {
    rng: Rng,
    kinds: Vec<Kind>,
    key_parts: usize,
}

impl Case {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn constant(&mut self, column: usize) -> String {
        let (sql_type, _, values) = self.kinds[column];
        format!("CAST('{}' AS {sql_type})", self.pick(values))
    }

    /// A definition to read with, and one with a further column that lets all-NULL rows exist.
    fn definitions(&mut self) -> [Definition; 2] {
        let (mut columns, mut entries) = (Vec::new(), Vec::new());
        for (index, (sql_type, encodings, _)) in self.kinds.clone().into_iter().enumerate() {
            let target = match index.checked_sub(self.key_parts) {
                None => ":key".into(),
                Some(0) => format!("f:c{index}"),
                Some(_) => format!("{}:c{index}", self.pick(&["f", "g"])),
            };
            let descending = self.pick(&["", "", "", "#desc"]);
            columns.push(format!("c{index} {sql_type}"));
            entries.push(format!("{target}#{}{descending}", self.pick(encodings)));
        }
        let (columns, entries) = (columns.join(", "), entries.join(","));
        let separator = self.pick(&["|", r"\x00", "::", ""]);
        let (salted, marked) = (self.rng.u8(..5) == 0, self.rng.u8(..5) == 0);
        let padded = Definition::new(&format!("{columns}, pad INT"), &format!("{entries},f:pad"));
        [Definition::new(&columns, &entries), padded].map(|mut definition| {
            if self.key_parts > 1 && !separator.is_empty() {
                definition = definition.option("hbase.key.separator", separator);
            }
            if salted {
                definition = definition.option("hbase.key.salt_buckets", 3);
                definition = definition.option("hbase.key.salt_hash", "phoenix");
            }
            match marked {
                true => definition.option("hbase.row_marker", "g:_"),
                false => definition,
            }
        })
    }

    /// Writes random rows, and gives those that the encodings could store.
    fn write(&mut self, writer: &Session) -> Vec<String> {
        let (mut keys, mut rows) = (HashSet::new(), Vec::new());
        for _ in 0..40 {
            let values = (0..self.kinds.len()).map(|column| {
                match column >= self.key_parts && self.rng.u8(..3) == 0 {
                    true => "NULL".into(),
                    false => self.constant(column),
                }
            });
            let values: Vec<_> = values.collect();
            let (key, row) = (values[..self.key_parts].concat(), values.join(", "));
            if keys.contains(&key) {
                continue;
            }
            match writer.try_rows(&format!("INSERT INTO t VALUES ({row}, 0)")) {
                Ok(_) => rows.extend(keys.insert(key).then(|| format!("({row})"))),
                Err(error) => assert!(
                    error.to_string().contains("cannot store the row"),
                    "{error}"
                ),
            }
        }
        rows
    }

    fn filter(&mut self, depth: usize) -> String {
        let column = self.rng.usize(..self.kinds.len());
        let [a, b, c, d] = [(); 4].map(|()| self.constant(column));
        let not = self.pick(&["", "", "NOT "]);
        match self.rng.u8(..if depth == 0 { 10 } else { 20 }) {
            0 => format!("c{column} IS {not}NULL"),
            1 => format!(
                "c{column} {not}IN ({a}, {b}, {c}, {})",
                self.pick(&[&d[..], &d, "NULL"])
            ),
            2 => format!("c{column} {not}BETWEEN {a} AND {b}"),
            3 => format!("c{column} IS {not}DISTINCT FROM {a}"),
            4 | 5 if self.kinds[column].0 == "VARCHAR" => {
                format!(
                    "c{column} {not}LIKE '{}'",
                    self.pick(&["a%", "a_", "%a", "a|%", "%"])
                )
            }
            4..10 => format!(
                "c{column} {} {a}",
                self.pick(&["=", "=", "<>", "<", "<=", ">", ">="])
            ),
            _ => {
                let (left, right) = (self.filter(depth - 1), self.filter(depth - 1));
                format!("{not}(({left}) {} ({right}))", self.pick(&["AND", "OR"]))
            }
        }
    }

    fn query(&mut self) -> String {
        let (filter, column) = (self.filter(2), self.rng.usize(..self.kinds.len()));
        let last = self.kinds.len() - 1;
        // A top-k may keep either of the two zeros.
        let ordered = (0..self.key_parts).take_while(|part| self.kinds[*part].0 != "DOUBLE");
        let order: Vec<_> = ordered.map(|part| format!("c{part}")).collect();
        match self.rng.u8(..8) {
            0 => format!("SELECT count(*) FROM t WHERE {filter}"),
            1 => format!("SELECT count(c{column}), count(c{last}) AS n FROM t WHERE {filter}"),
            2 => format!("SELECT count(*) FROM (SELECT c{column} FROM t WHERE {filter} LIMIT 3)"),
            3 if !order.is_empty() => {
                let sorted = order
                    .iter()
                    .map(|part| part.clone() + self.pick(&["", "", " DESC"]));
                let (order, sorted) = (order.join(", "), Vec::from_iter(sorted).join(", "));
                format!("SELECT {order} FROM t WHERE {filter} ORDER BY {sorted} LIMIT 5")
            }
            4 | 5 => format!("SELECT c{column} FROM t WHERE {filter}"),
            _ => format!("SELECT * FROM t WHERE {filter}"),
        }
    }
}

/// Gives the number of queries that found rows.
fn run_table(seed: u64) -> usize {
    let mut rng = Rng::with_seed(seed);
    let splits = [[0x01], [0x34], [b'a'], [0x80]]
        .into_iter()
        .filter(|_| rng.bool());
    let table = Table::with(splits, []);
    let (mut case, definition, rows) = loop {
        let key_parts = rng.usize(1..=3);
        let kinds = (0..key_parts + 3)
            .map(|_| rng.choice(KINDS).unwrap())
            .collect();
        let mut case = Case {
            rng: rng.fork(),
            kinds,
            key_parts,
        };
        let [definition, padded] = case.definitions();
        let (writer, url) = (Session::new(), SOURCES[rng.usize(..2)].1(&table));
        if let Err(error) = writer.try_rows(&padded.statement("t", &url)) {
            assert!(error.to_string().contains("varies in length"), "{error}");
            continue;
        }
        let rows = case.write(&writer);
        if !rows.is_empty() {
            break (case, definition, rows);
        }
    };
    let memory = Session::new();
    memory.rows(&format!("CREATE TABLE t ({})", definition.columns));
    memory.rows(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
    let sources = SOURCES.map(|(name, url)| (name, Session::with(&url(&table), &definition)));
    let on_ballista =
        SOURCES.map(|(_, url)| Session::on(ballista()).define(&url(&table), &definition));
    if rng.bool() {
        admin().major_compact(&table).unwrap();
    }

    let mut found = 0;
    for _ in 0..QUERIES_PER_TABLE {
        let sql = case.query();
        let expected = memory.rows(&sql);
        let without_push_down = (&sources[rng.usize(..sources.len())], false);
        for ((source, session), push_down) in
            sources.iter().map(|s| (s, true)).chain([without_push_down])
        {
            let (strategy, partitions) = (case.pick(&STRATEGIES), case.pick(&PARTITIONS));
            session.split(strategy, partitions, push_down);
            let rows = session.try_rows(&sql).map(|rows| comparable(&sql, rows));
            assert_eq!(
                rows.map_err(|error| error.to_string()).as_ref(),
                Ok(&expected),
                "seed {seed}, {source}, {strategy}, {partitions}, push-down {push_down}\n\
                 {definition:?}\n{sql}"
            );
        }
        let source = case.pick(&[0, 1, 2, 3, 3]);
        on_ballista[source].split(case.pick(&STRATEGIES), 6, case.pick(&[true, true, false]));
        let rows = on_ballista[source].cluster_rows(&sql);
        assert_eq!(
            rows, expected,
            "seed {seed}, Ballista, source {source}\n{definition:?}\n{sql}"
        );
        found += usize::from(!expected.is_empty());
    }
    found
}

#[test]
fn random_queries_agree_everywhere() {
    let first = count_from_env("HBASE_TEST_SEED", 0);
    let tables = count_from_env("HBASE_TEST_QUERIES", 200).div_ceil(QUERIES_PER_TABLE);
    let found: usize = (first..first + tables).map(run_table).sum();
    let queries = tables * QUERIES_PER_TABLE;
    println!("{queries} queries agreed; {found} of them gave rows");
    assert!(found as u64 > queries / 3);
}
