//! Processes that die, queries that are dropped, and errors on their way to the client.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use datafusion::error::DataFusionError;
use datafusion_hbase::{Error, ErrorKind};
use futures::TryStreamExt;

use super::*;
use crate::queries::session::block_on;
use crate::shell::send_signal;

/// It has several stages, and two of them scan.
const JOIN: &str =
    "SELECT a.s, count(*), sum(b.n) FROM t a JOIN t b ON a.n = b.k::BIGINT GROUP BY a.s";

/// It never waits, and must give up its executor's only thread all the same.
const ENDLESS: &str = "SELECT max(md5(a.k || b.k || c.k)) FROM t a, t b, t c";

fn start(session: &Session, sql: &'static str) -> tokio::task::AbortHandle {
    let context = session.0.clone();
    let query = async move { context.sql(sql).await?.collect().await };
    datafusion_hbase::ffi_runtime().spawn(query).abort_handle()
}

fn slow_client(cluster: &Ballista, table: &Table, bytes_per_second: u64) -> Session {
    let session = client(cluster, &table.native_url());
    session.split("auto", 24, true);
    session.set("hbase.max_bytes_per_second", bytes_per_second);
    session
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let below = entries.flat_map(|entry| files_in(&entry.path()));
    below.chain(path.is_file().then(|| path.into())).collect()
}

/// `HBASE_TEST_KILLS` sets how many moments are tried.
#[test]
fn a_killed_or_stopped_executor_costs_no_row() {
    let (table, expected) = (numbers(), in_memory().rows(JOIN));
    for seed in 0..count_from_env("HBASE_TEST_KILLS", 3) {
        let cluster = Ballista::start(&[1, 1], |_| {});
        let session = slow_client(&cluster, &table, 100_000);
        // In the first scan or in the second, when it holds results of its own.
        let moment = seed % 2 * ROWS + fastrand::Rng::with_seed(seed).u64(ROWS / 4..ROWS * 3 / 4);
        let before = rows_read(&table);
        let rows = thread::scope(|scope| {
            let query = scope.spawn(|| session.cluster_rows(JOIN));
            eventually("the moment has come", || {
                rows_read(&table) - before > moment
            });
            assert!(!query.is_finished());
            let signal = [libc::SIGKILL, libc::SIGTERM][(seed / 2 % 2) as usize];
            send_signal(&cluster.executors[0].0, signal);
            query.join().unwrap()
        });
        assert_eq!(rows, expected, "seed {seed}");
        assert!(
            rows_read(&table) - before > 2 * ROWS + ROWS / 20,
            "no work was done again"
        );
    }
}

/// The outputs that the tasks of `stage` have begun.
fn outputs_of(stage: usize, directory: &Path) -> usize {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let count = |path: PathBuf| match path.ends_with(stage.to_string())
        && directory
            .parent()
            .is_some_and(|above| above.ends_with("stages"))
    {
        true => std::fs::read_dir(path).into_iter().flatten().count(),
        false => outputs_of(stage, &path),
    };
    entries.map(|entry| count(entry.path())).sum()
}

/// Ballista passes on the rows of both attempts of a stage, and lists results that are gone.
#[test]
fn an_executor_may_be_lost_in_any_stage() {
    let (table, memory) = (numbers(), in_memory());
    let join = "FROM t a JOIN t b ON a.n % 64 = b.n % 64 WHERE md5(a.s || a.k || b.k) < '1'";
    let cases = [
        (format!("SELECT a.s, count(*) {join} GROUP BY a.s"), 3),
        (format!("SELECT a.k, b.k {join}"), 3),
        ("SELECT * FROM t".to_owned(), 1),
    ];
    let expected = cases.each_ref().map(|(sql, _)| memory.rows(sql));
    for seed in 0..count_from_env("HBASE_TEST_KILLS", 3) {
        let (mut rng, case) = (fastrand::Rng::with_seed(seed), seed as usize % cases.len());
        let cluster = Ballista::start(&[1, 1, 1], |_| {});
        let ((sql, stage), rate) = (&cases[case], [1 << 30, 1 << 30, 100_000][case]);
        let session = slow_client(&cluster, &table, rate);
        session.set("datafusion.execution.target_partitions", 32);
        let moment = rng.usize(6..12);
        let rows = thread::scope(|scope| {
            let query = scope.spawn(|| session.cluster_rows(sql));
            eventually("the moment has come", || {
                outputs_of(*stage, cluster.work_dir.path()) >= moment
            });
            let signal = [libc::SIGTERM, libc::SIGKILL][(seed / 2 % 2) as usize];
            send_signal(&cluster.executors[rng.usize(..3)].0, signal);
            query.join().unwrap()
        });
        assert_same(&rows, &expected[case], &format!("seed {seed}"));
    }
}

#[test]
fn a_cluster_that_falls_apart_is_an_error() {
    let (table, mut cluster) = (numbers(), Ballista::start(&[1], |_| {}));
    let session = slow_client(&cluster, &table, 3000);
    thread::scope(|scope| {
        scope.spawn(|| session.fails(JOIN, &["executor"]));
        eventually("it scans", || !files_in(cluster.work_dir.path()).is_empty());
        send_signal(&cluster.executors[0].0, libc::SIGTERM);
    });
    assert_eq!(cluster.executors[0].0.wait().unwrap().code(), Some(143));
    assert_eq!(
        std::fs::read_dir(cluster.work_dir.path()).unwrap().count(),
        0
    );
    session.fails(JOIN, &["no executor", "hbase-sql executor"]);

    let (table, cluster) = (numbers(), Ballista::start(&[1], |_| {}));
    let session = slow_client(&cluster, &table, 3000);
    thread::scope(|scope| {
        scope.spawn(|| session.fails(JOIN, &["check that its scheduler"]));
        eventually("it scans", || rows_read(&table) > 100);
        drop(cluster.scheduler);
    });
    session.fails(JOIN, &["no scheduler answers", &cluster.url]);
}

#[test]
fn a_server_that_falls_silent_is_an_error() {
    let table = numbers();
    let [planning, fetching] = [(); 2].map(|()| Ballista::start(&[1], |_| {}));
    thread::scope(|scope| {
        scope.spawn(|| slow_client(&planning, &table, 3000).fails(JOIN, &["its scheduler"]));
        eventually("it scans", || rows_read(&table) > 100);
        send_signal(&planning.scheduler.0, libc::SIGSTOP);

        let session = client(&fetching, &table.native_url());
        session.split("region", 1, true);
        let error = block_on(async {
            let mut batches = session
                .0
                .sql("SELECT * FROM t")
                .await?
                .execute_stream()
                .await?;
            batches.try_next().await?;
            send_signal(&fetching.executors[0].0, libc::SIGSTOP);
            batches.try_collect::<Vec<_>>().await
        });
        let error = error.unwrap_err().to_string();
        assert!(error.contains("its scheduler and executors"), "{error}");
    });
}

#[test]
fn rows_that_go_missing_from_a_file_are_an_error() {
    let (table, cluster) = (numbers(), Ballista::start(&[1], |_| {}));
    let session = slow_client(&cluster, &table, 50_000);
    session.split("region", 1, true);
    for sql in ["SELECT * FROM t", "SELECT * FROM t ORDER BY n"] {
        eventually("it is clean", || {
            files_in(cluster.work_dir.path()).is_empty()
        });
        thread::scope(|scope| {
            scope.spawn(|| session.fails(sql, &["rows arrived of"]));
            eventually("a task has ended", || {
                files_in(cluster.work_dir.path()).len() > 1
            });
            let mut files = files_in(cluster.work_dir.path());
            files.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
            let stream = std::fs::read(&files[0]).unwrap();
            let schema_end = 8 + u32::from_le_bytes(stream[4..8].try_into().unwrap()) as usize;
            std::fs::write(&files[0], &stream[..schema_end]).unwrap();
        });
    }
}

#[test]
fn an_executor_that_cannot_write_says_so() {
    let (table, cluster) = (numbers(), Ballista::start(&[1], |_| {}));
    let mut directories = std::fs::read_dir(cluster.work_dir.path()).unwrap();
    let stages = directories.next().unwrap().unwrap().path().join("stages");
    std::fs::remove_dir(&stages).unwrap();
    std::fs::write(&stages, "").unwrap();
    let session = client(&cluster, &table.native_url());
    for sql in ["SELECT * FROM t", JOIN] {
        session.fails(sql, &["--work-dir", "Not a directory"]);
    }
}

#[test]
fn a_dropped_query_stops_scanning_and_no_query_leaves_files() {
    let (table, cluster) = (numbers(), Ballista::start(&[1, 1], |_| {}));
    let open_scanners = || admin().counters(&table).unwrap().open_scanners;
    let session = slow_client(&cluster, &table, 100);
    session.split("region", 1, true);
    let query = start(&session, JOIN);
    eventually("it scans", || open_scanners() > 0);
    query.abort();
    eventually("its scanners are closed", || open_scanners() == 0);

    session.set("hbase.max_bytes_per_second", "default");
    let before = rows_read(&table);
    session.set("datafusion.execution.batch_size", 64);
    let query = start(&session, ENDLESS);
    eventually("it joins", || rows_read(&table) - before > 2 * ROWS);
    query.abort();

    assert_eq!(session.cluster_rows(JOIN), in_memory().rows(JOIN));
    eventually("the files are gone", || {
        files_in(cluster.work_dir.path()).is_empty()
    });
}

#[test]
fn a_task_that_arrives_after_its_query_was_dropped_stops_too() {
    let (table, cluster) = (numbers(), Ballista::start(&[1, 1], |_| {}));
    let session = slow_client(&cluster, &table, 100);
    session.split("region", 1, true);
    let signal = |signal| (cluster.executors.iter()).for_each(|e| send_signal(&e.0, signal));
    // Frozen, the executors get each task together with the order to cancel it.
    signal(libc::SIGSTOP);
    let query = start(&session, "SELECT * FROM t");
    thread::sleep(Duration::from_secs(1));
    query.abort();
    thread::sleep(Duration::from_millis(300));
    signal(libc::SIGCONT);

    session.set("hbase.max_bytes_per_second", "default");
    assert_eq!(session.cluster_rows(JOIN), in_memory().rows(JOIN));
    eventually("its scanners and files are gone", || {
        let open_scanners = admin().counters(&table).unwrap().open_scanners;
        open_scanners == 0 && files_in(cluster.work_dir.path()).is_empty()
    });
}

#[test]
fn an_error_arrives_with_its_kind_and_its_words() {
    let table = Table::with(NO_SPLITS, [Edit::put("it's \"k\"", "f:n", "seven")]);
    let sql = "SELECT n FROM t";
    let error = |session: Session| match session.try_rows(sql).unwrap_err().find_root() {
        DataFusionError::External(cause) => cause
            .downcast_ref()
            .map(|e: &Error| (e.kind(), e.to_string()))
            .unwrap(),
        other => panic!("{other}"),
    };
    let (_, local) = error(Session::with(&table.native_url(), &definition()));
    let remote = error(client(ballista(), &table.native_url()));
    assert_eq!(
        remote,
        (ErrorKind::Decode, format!("on an executor: {local}"))
    );
}

#[test]
fn a_snapshot_is_the_one_that_was_defined() {
    let (table, name) = (numbers(), unique("s"));
    admin().snapshot(&table, &name).unwrap();
    let session = client(ballista(), &cluster().snapshot_url(&name));
    admin().delete_snapshot(&name).unwrap();
    admin().snapshot(&table, &name).unwrap();
    session.fails(
        "SELECT count(*) FROM t",
        &["was defined on", "define the table again"],
    );

    let taken = (definition().option("hbase.take_snapshot", true))
        .option("hbase.rootdir", cluster().root());
    let session = Session::on(ballista()).define(&table.native_url(), &taken);
    table.write([Edit::put("later", "f:n", "1")]);
    for _ in 0..2 {
        assert_eq!(
            session.cluster_rows("SELECT count(*) FROM t"),
            [ROWS.to_string()]
        );
    }
}
