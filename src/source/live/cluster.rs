//! A cluster's URL, and the transport that it names.

use std::sync::Arc;

use super::limits::Throttle;
use super::recovery::Patience;
use super::rpc::{Bootstrap, RpcTransport};
use super::thrift::ThriftTransport;
use super::transport::Transport;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::source::{Access, TableName};

#[derive(Debug)]
pub(crate) struct Cluster {
    /// Without a table.
    pub(crate) url: String,
    pub(crate) access: Access,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) patience: Patience,
    pub(crate) throttle: Arc<Throttle>,
}

impl Cluster {
    /// Whether `location` is meant as a cluster's URL, and not as a path to files.
    pub(crate) fn is_url(location: &str) -> bool {
        let scheme = location.trim().split_once("://").map(|(scheme, _)| scheme);
        scheme.is_some_and(|scheme| scheme.to_lowercase().starts_with("hbase"))
    }

    /// Parses `url`, which may name a table. It connects on first use.
    pub(crate) fn new(url: &str, options: &mut Options) -> Result<(Arc<Self>, Option<TableName>)> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_lowercase();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let access = Access::of(options);
        let patience = Patience::from_options(options)?;
        let transport: Arc<dyn Transport> = match scheme.as_str() {
            "hbase+thrift" => {
                let Ok([gateway]) = <[_; 1]>::try_from(servers(authority, 9090)?) else {
                    return Err(Error::invalid("an hbase+thrift:// URL takes one gateway"));
                };
                Arc::new(ThriftTransport::new(gateway, patience, options)?)
            }
            "hbase" => {
                let bootstrap = Bootstrap::Servers(servers(authority, 16020)?);
                Arc::new(RpcTransport::new(bootstrap, patience, options)?)
            }
            "hbase+zk" => {
                let bootstrap = Bootstrap::ZooKeeper(servers(authority, 2181)?);
                Arc::new(RpcTransport::new(bootstrap, patience, options)?)
            }
            _ => {
                return Err(Error::invalid(format!(
                    "unknown URL scheme {scheme:?}; use hbase://host:16020, \
                     hbase+zk://host:2181 or hbase+thrift://host:9090"
                )));
            }
        };
        let table = Some(path.trim_end_matches('/')).filter(|path| !path.is_empty());
        let url = format!("{scheme}://{authority}");
        let cluster = Self {
            throttle: Throttle::of_cluster(&url),
            url,
            access,
            transport,
            patience,
        };
        Ok((Arc::new(cluster), table.map(str::parse).transpose()?))
    }

    /// The user tables of every namespace, sorted.
    pub(crate) async fn tables(&self) -> Result<Vec<TableName>> {
        let mut tables = self.patience.retry(|| self.transport.tables()).await?;
        tables.sort();
        Ok(tables)
    }
}

/// Each of a comma-separated list of servers, as `host:port`.
fn servers(authority: &str, default_port: u16) -> Result<Vec<String>> {
    if authority.contains('@') {
        return Err(Error::invalid(
            "a cluster's URL takes no user or password; remove them",
        ));
    }
    let parse = |server: &str| {
        let invalid = || Error::invalid(format!("{server:?} is not a server; write host:port"));
        let url = url::Url::parse(&format!("hbase://{}", server.trim()))
            .map_err(|cause| invalid().caused_by(cause))?;
        let is_bare = url.query().is_none() && url.fragment().is_none();
        let host = url.host_str().filter(|_| is_bare).ok_or_else(invalid)?;
        Ok(format!("{host}:{}", url.port().unwrap_or(default_port)))
    };
    authority.split(',').map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_take_the_default_port() {
        let servers = servers("a,b:1, [::1]", 9).unwrap();
        assert_eq!(servers, ["a:9", "b:1", "[::1]:9"]);
    }

    #[test]
    fn bad_urls_name_their_fault() {
        for (url, expected) in [
            ("hbase+http://a/t", "unknown URL scheme"),
            ("hbase+thrift:///t", "write host:port"),
            ("hbase+thrift://a:99999/t", "write host:port"),
            ("hbase+thrift://a,b/t", "one gateway"),
            ("hbase+thrift://me:secret@a/t", "no user or password"),
            ("hbase+thrift://a/ns/t", "namespace:name"),
        ] {
            let error = Cluster::new(url, &mut Options::default()).unwrap_err();
            let message = error.to_string();
            assert!(
                message.contains(expected) && !message.contains("secret"),
                "{message}"
            );
        }
    }
}
