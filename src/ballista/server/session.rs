//! The scheduler's session for one query: the client's settings, fitted to the cluster.

use std::sync::Arc;

use ballista_core::serde::scheduler::ExecutorMetadata;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

use super::distribute::Distribute;
use crate::error::{Error, ErrorKind};
use crate::table::{HBaseSettings, SessionStateBuilderExt};

/// Tasks cannot take over each other's keys, so small splits have to even out the work.
const SPLITS_PER_CORE: u64 = 4;

/// No client may change these. With other values, Ballista 55 hangs or gives wrong rows.
#[rustfmt::skip]
const FIXED: [(&str, &str); 11] = [
    // It repeats rows under unions, and never ends some joins with an empty input.
    ("ballista.planner.adaptive.enabled", "false"),
    // To broadcast a join's input or not is decided again after the plan relies on it.
    ("ballista.optimizer.broadcast_join_threshold_bytes", "0"),
    ("datafusion.optimizer.hash_join_single_partition_threshold", "0"),
    ("datafusion.optimizer.hash_join_single_partition_threshold_rows", "0"),
    ("datafusion.optimizer.repartition_joins", "true"),
    // These joins fail on a serialised filter, or share state between their partitions.
    ("datafusion.optimizer.prefer_hash_join", "true"),
    ("datafusion.optimizer.enable_piecewise_merge_join", "false"),
    // Its operator cannot be serialised.
    ("datafusion.optimizer.enable_window_topn", "false"),
    // A shuffle keeps no order, and a filter cannot pass from one task to another.
    ("datafusion.optimizer.prefer_existing_sort", "false"),
    ("datafusion.optimizer.enable_round_robin_repartition", "false"),
    ("datafusion.optimizer.enable_dynamic_filter_pushdown", "false"),
];

pub(super) fn state(
    mut config: SessionConfig,
    executors: &[ExecutorMetadata],
) -> Result<SessionState> {
    let cores: u64 = executors
        .iter()
        .map(|e| u64::from(e.specification.vcores))
        .sum();
    if cores == 0 {
        let message = "there is no executor; start one with `hbase-sql executor`";
        return Err(Error::new(ErrorKind::Unavailable, message).into());
    }
    let options = config.options_mut();
    let mut settings = HBaseSettings::of(options);
    settings.partitions.get_or_insert(SPLITS_PER_CORE * cores);
    // Each executor enforces these by itself.
    let share = |limit: u64| (limit / executors.len() as u64).max(1);
    settings.max_bytes_per_second = settings.max_bytes_per_second.map(share);
    settings.max_calls_per_server = share(settings.max_calls_per_server);
    options.extensions.insert(settings);
    // With one partition, DataFusion would plan no partitioned join.
    let partitions = &mut options.execution.target_partitions;
    *partitions = (*partitions).max(cores as usize).max(2);
    for (key, value) in FIXED {
        options.set(key, value)?;
    }
    let builder = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(super::runtime(RuntimeEnvBuilder::new())?)
        .with_default_features()
        .with_hbase();
    Ok(builder
        .with_physical_optimizer_rule(Arc::new(Distribute))
        .build())
}
