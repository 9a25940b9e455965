//! Where another process finds a source. It holds no secret, and nothing of one machine or user.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::live::security;
use crate::options::Options;

/// The options that describe a cluster or a store, and not who reaches it or from where.
pub(crate) const PORTABLE_OPTIONS: [&str; 15] = [
    "aws.allow_http",
    "aws.endpoint",
    "aws.region",
    "aws.skip_signature",
    "dfs.data.transfer.protection",
    "hadoop.security.authentication",
    "hbase.call_timeout_ms",
    "hbase.connect_timeout_ms",
    "hbase.retries",
    "hbase.retry_timeout_ms",
    "hbase.snapshot.allow_coprocessors",
    "hbase.snapshot.allow_skipflush",
    "hbase.thrift.protocol",
    "hbase.thrift.transport",
    "zookeeper.znode.parent",
];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) location: String,
    pub(crate) access: Access,
    /// Tells a snapshot from a later one of the same name.
    pub(crate) taken_at: Option<i64>,
}

/// How a cluster or a store is reached, by anybody.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Access {
    options: BTreeMap<String, String>,
    protection: security::Demands,
}

impl Access {
    pub(crate) fn of(options: &Options) -> Self {
        let given = |key: &str| Some((key.to_owned(), options.peek(key)?.to_owned()));
        Self {
            options: PORTABLE_OPTIONS.into_iter().filter_map(given).collect(),
            protection: security::Demands::of(options),
        }
    }

    /// The options with which a process that has `own` ones reaches the source.
    #[cfg(feature = "ballista")]
    pub(crate) fn over(&self, own: &Options) -> Options {
        let mut options = Options::default();
        options.inherit(own);
        for key in PORTABLE_OPTIONS {
            if let Some(value) = self.options.get(key) {
                options.set(key, value);
            }
        }
        self.protection.impose(&mut options);
        options
    }
}
