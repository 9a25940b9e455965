//! The scheduler and the executors.

mod audit;
mod connections;
mod cores;
mod distribute;
mod executor;
mod jobs;
mod outlet;
mod scheduler;
mod session;
mod stage;
mod tasks;
mod views;
mod wrap;

use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;

pub use executor::{Executor, ExecutorConfig};
pub use scheduler::Scheduler;

use super::shipped::Codec;
use crate::error::Result;
use crate::options::Options;
use crate::source::PORTABLE_OPTIONS;
use crate::source::live::security;
use crate::table::HBaseSettings;

const OWN_OPTIONS: [&str; 5] = [
    "aws.access_key_id",
    "aws.secret_access_key",
    "aws.session_token",
    "hbase.host_map",
    "hbase.user",
];

/// A codec whose tables use these options.
fn codec(options: impl IntoIterator<Item = (String, String)>) -> Result<Arc<Codec>> {
    let mut own: Options = options.into_iter().collect();
    let mut unknown = own.clone();
    for key in [&OWN_OPTIONS[..], &security::OPTIONS, &PORTABLE_OPTIONS].concat() {
        unknown.take(key);
    }
    unknown.finish()?;
    // It chooses among the clusters of one ZooKeeper, which only a table's definition may do.
    own.take("zookeeper.znode.parent");
    Ok(Codec::new(own))
}

/// What a client's settings are laid over.
fn base_config() -> SessionConfig {
    super::with_large_messages(SessionConfig::new_with_ballista())
        .with_option_extension(HBaseSettings::default())
}

/// Without the local file system, a stranger's plan can neither read a keytab nor write a file.
fn runtime(builder: RuntimeEnvBuilder) -> datafusion::error::Result<Arc<RuntimeEnv>> {
    let runtime = builder.build_arc()?;
    runtime.deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())?;
    Ok(runtime)
}
