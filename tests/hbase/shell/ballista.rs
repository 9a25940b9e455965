//! `--cluster`, and the commands that start one.

use std::net::TcpListener;

use super::*;

#[test]
fn the_catalog_is_queried_on_the_cluster() {
    let table = Table::five_rows(["c"]);
    let sql = format!("SELECT count(*) AS n FROM {table} WHERE f['v'] = '1'");
    let on_cluster = |sql: &str| {
        run(&[
            &cluster().native_url(),
            "--cluster",
            &ballista().url,
            "--format=csv",
            "-c",
            sql,
        ])
    };
    assert_eq!(on_cluster(&sql).succeeded(), "n\n5\n");
    let plan = on_cluster(&format!("EXPLAIN {sql}")).succeeded();
    assert!(
        plan.contains(&ballista().url) && plan.contains("| ProjectionExec"),
        "{plan}"
    );
    assert!(on_cluster("SHOW TABLES").succeeded().contains(&*table));
}

#[test]
fn the_job_of_a_killed_client_is_cancelled() {
    let ((table, sql), own) = (slow_scan(), Ballista::start(&[1], |_| {}));
    let mut client = command(&[&cluster().native_url(), "--cluster", &own.url, "-c", &sql])
        .spawn()
        .unwrap();
    eventually("it scans", || open_scanners(&table) > 0);
    client.kill().unwrap();
    client.wait().unwrap();
    eventually("its scanner is closed", || open_scanners(&table) == 0);
}

#[test]
fn servers_listen_on_loopback_and_refuse_bad_arguments() {
    assert!(ballista().url.starts_with("df://127.0.0.1:"));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let executor = ["executor", "--cluster", &ballista().url];
    run(&["scheduler", "--port", &port]).failed_with("cannot listen");
    run(&[&executor[..], &["--port", &port]].concat()).failed_with("cannot listen");
    run(&[&executor[..], &["--work-dir", "/dev/null/x"]].concat()).failed_with("/dev/null/x");
    run(&["scheduler", "--port=0", "-o", "hbase.keytab=x"]).failed_with("unknown option");
    run(&["--cluster", "localhost:50050", "-c", "SELECT 1"]).failed_with("df://host");
}
