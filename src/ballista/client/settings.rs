//! The `ballista.*` settings that a session may change. Many of Ballista's others take values
//! with which it panics, hangs or loses rows.

use std::any::Any;

use ballista_core::config::{
    BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, BALLISTA_SHUFFLE_COMPRESSION_CODEC,
    BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES, BallistaConfig,
};
use datafusion::common::config::{ConfigEntry, ConfigExtension, ExtensionOptions};
use datafusion::common::config_err;
use datafusion::error::Result;
use datafusion::prelude::SessionConfig;

const OPEN: [&str; 3] = [
    BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK,
    BALLISTA_SHUFFLE_COMPRESSION_CODEC,
    BALLISTA_SHUFFLE_SORT_BASED_MEMORY_LIMIT_PER_TASK_BYTES,
];

#[derive(Debug, Clone, Default)]
pub(super) struct ClusterSettings(BallistaConfig);

impl ClusterSettings {
    /// `config` with Ballista's own settings in place of these.
    pub(super) fn unwrap_in(config: SessionConfig) -> SessionConfig {
        let settings = config.options().extensions.get::<Self>().cloned();
        config.with_option_extension(settings.unwrap_or_default().0)
    }
}

impl ConfigExtension for ClusterSettings {
    const PREFIX: &'static str = BallistaConfig::PREFIX;
}

impl ExtensionOptions for ClusterSettings {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (key, value) = (key.to_lowercase(), value.trim().to_lowercase());
        let name = format!("{}.{key}", Self::PREFIX);
        if !OPEN.contains(&name.as_str()) {
            return config_err!("{name} cannot be set; a cluster takes {}", OPEN.join(", "));
        }
        let mut changed = self.0.clone();
        changed.set(&key, &value)?;
        if name != BALLISTA_SHUFFLE_COMPRESSION_CODEC && value.parse::<usize>().is_err() {
            return config_err!("cannot set {name} to '{value}'; use a whole number");
        }
        changed.shuffle_compression_codec()?;
        self.0 = changed;
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        let mut entries = self.0.entries();
        entries.retain(|entry| OPEN.contains(&entry.key.as_str()));
        entries
    }
}
