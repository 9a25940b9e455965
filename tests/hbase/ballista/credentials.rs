//! Each process uses its own credentials. The tests of Kerberos are with the other security tests.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use ballista_core::extension::SessionStateExt;
use datafusion::execution::SessionState;
use datafusion_hbase::sandbox::S3Server;
use parking_lot::Mutex;

use super::*;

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

#[test]
fn the_clients_keys_stay_with_the_client() {
    let (table, s3, name) = (numbers(), S3Server::start().unwrap(), unique("s"));
    admin().snapshot(&table, &name).unwrap();
    let upload = |path: String| {
        s3.upload(
            &Path::new(cluster().root()).join(&path),
            &format!("root/{path}"),
        )
        .unwrap()
    };
    upload(format!("data/default/{table}"));
    let location = upload(format!(".hbase-snapshot/{name}"));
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
