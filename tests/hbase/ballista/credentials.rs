//! Each process uses its own credentials. The tests of Kerberos are with the other security tests.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use ballista_core::extension::SessionStateExt;
use datafusion::execution::SessionState;
use datafusion_hbase::ballista::Scheduler;
use datafusion_hbase::sandbox::S3Server;
use parking_lot::Mutex;

use super::*;
use crate::queries::session::block_on;

/// A relay to the scheduler, and all that clients have sent through it.
fn tap(cluster: &Ballista) -> (String, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("df://{}", listener.local_addr().unwrap());
    let (scheduler, sent) = (
        cluster.url.replace("df://", ""),
        Arc::new(Mutex::new(Vec::new())),
    );
    let record = sent.clone();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, record) = (TcpStream::connect(&scheduler).unwrap(), record.clone());
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || std::io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(count @ 1..) = client.read(&mut buffer) {
                    record.lock().extend(&buffer[..count]);
                    let _ = server.write_all(&buffer[..count]);
                }
            });
        }
    });
    (url, sent)
}

/// The location of a new snapshot in `s3`.
fn upload_snapshot(table: &Table, s3: &S3Server) -> String {
    let name = unique("s");
    admin().snapshot(table, &name).unwrap();
    let upload = |path: String| {
        s3.upload(
            &Path::new(cluster().root()).join(&path),
            &format!("root/{path}"),
        )
        .unwrap()
    };
    upload(format!("data/default/{table}"));
    upload(format!(".hbase-snapshot/{name}"))
}

#[test]
fn the_clients_keys_stay_with_the_client() {
    let (table, s3) = (numbers(), S3Server::start().unwrap());
    let location = upload_snapshot(&table, &s3);
    let options = s3.options(s3.address());
    let option = |key: &str| {
        options
            .iter()
            .find(|(name, _)| *name == key)
            .unwrap()
            .1
            .clone()
    };
    let secret = option("aws.secret_access_key");
    let definition =
        (options.iter()).fold(definition(), |all, (key, value)| all.option(key, value));

    for own_secret in [&secret[..], "another"] {
        let cluster = Ballista::start(&[1, 1], |command| {
            command.env("AWS_ACCESS_KEY_ID", option("aws.access_key_id"));
            command.env("AWS_SECRET_ACCESS_KEY", own_secret);
            command.env("AWS_ENDPOINT", option("aws.endpoint"));
        });
        let ((url, sent), session) = (tap(&cluster), Session::new());
        datafusion_hbase::ballista::attach(&session.0, &url).unwrap();
        let (session, sql) = (
            session.define(&location, &definition),
            "SELECT count(*) FROM t",
        );
        match own_secret == secret {
            true => assert_eq!(session.cluster_rows(sql), [ROWS.to_string()]),
            false => session.fails(sql, &["on the scheduler", "403"]),
        }
        let sent = String::from_utf8_lossy(&sent.lock()).into_owned();
        assert!(sent.contains(&option("aws.endpoint")) && !sent.contains(&secret));
    }
}

#[test]
fn another_ballista_client_reaches_no_file_of_the_servers() {
    let directory = tempfile::tempdir().unwrap();
    let [private, copy] = ["private.csv", "copy.csv"].map(|name| directory.path().join(name));
    std::fs::write(&private, "a\n1\n").unwrap();
    let state = SessionState::new_ballista_state(ballista().url.replace("df:", "http:"));
    let session = Session(state.unwrap().into());
    session.rows(&format!(
        "CREATE EXTERNAL TABLE p STORED AS CSV LOCATION '{}'",
        private.display()
    ));
    session.fails("SELECT * FROM p", &["No suitable object store"]);
    session.fails(
        &format!("COPY (SELECT 1) TO '{}'", copy.display()),
        &["not implemented"],
    );
    assert!(!copy.exists());
}

/// A new option must be listed as one that travels, or as one that each process has of its own.
#[test]
fn the_servers_take_every_option_that_says_how_to_reach_a_table() {
    let listed = |error: String| -> BTreeSet<String> {
        let names = error.split_once("this location takes ").expect(&error).1;
        let names = names.lines().next().unwrap().split(", ");
        names.map(String::from).collect()
    };
    let loopback = ([127, 0, 0, 1], 0).into();
    let scheduler = Scheduler::start(loopback, [("no.such".into(), "1".into())]);
    let of_servers = listed(block_on(scheduler).unwrap_err().to_string());

    let (table, s3) = (numbers(), S3Server::start().unwrap());
    let of_table = |url: &str, options: &[(&str, String)]| {
        let definition = definition().option("no.such", 1);
        let definition =
            (options.iter()).fold(definition, |all, (key, value)| all.option(key, value));
        let error = Session::new().try_rows(&definition.statement("t", url));
        listed(error.unwrap_err().to_string())
    };
    let of_sources = [
        of_table(&table.thrift_url(), &[]),
        of_table(&table.zookeeper_url(), &[]),
        of_table(&upload_snapshot(&table, &s3), &s3.options(s3.address())),
    ];
    // What all sources take describes the mapping, which travels whole.
    let mut left_out = Vec::from_iter(of_sources.iter().flatten().filter(|name| {
        !of_servers.contains(*name) && !of_sources.iter().all(|names| names.contains(*name))
    }));
    left_out.dedup();
    assert_eq!(left_out, ["hbase.take_snapshot"]);
}
