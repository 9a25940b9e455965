//! A scheduler and its executors log in as themselves, and protect as much as the client asks.

use super::tap::Tap;
use super::*;
use crate::support::Ballista;

fn servers_of(user: &Client) -> Ballista {
    Ballista::start(&[1, 1], |command| {
        user.set_environment(command);
        let own = user
            .options
            .iter()
            .filter(|(name, _)| *name != "hbase.columns.mapping");
        command.args(own.map(|(name, value)| format!("-o{name}={value}")));
    })
}

fn query(client: &Client, cluster: &Ballista) -> Result<String, String> {
    let definition = client.definition(&format!("{}/{}", hbase().native_url(), table()));
    run(client.command().args([
        "--cluster",
        &cluster.url,
        "-c",
        &definition,
        "-c",
        SELECT_ALL,
    ]))
}

#[test]
fn the_servers_permissions_count_and_the_clients_protection() {
    let (reader, tap) = (unique("reader"), Tap::default());
    security().grant(&reader, "R", table()).unwrap();
    let (reader, _) = tap.divert(
        Client::user(&reader).with(PROTECTION, "authentication"),
        &hbase().native_url(),
    );
    let cluster = servers_of(&reader);
    assert!(query(&Client::admin().with(PROTECTION, "privacy"), &cluster).unwrap() == all_rows());
    assert!(!tap.saw_values());
    assert!(query(&Client::admin(), &cluster).unwrap() == all_rows());
    assert!(tap.saw_values());

    let stranger = Client::user(&unique("stranger"));
    assert_names(
        query(&Client::admin(), &servers_of(&stranger)),
        &["Insufficient permissions", "stranger"],
    );
}
