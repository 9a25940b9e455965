use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::error::{Error, Result};

/// A table's or a cluster's options as text. Each part of the crate takes the ones that it owns,
/// and [`Options::finish`] refuses what nobody took.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    given: BTreeMap<String, String>,
    /// Serve where nothing is given, and may go unused.
    defaults: BTreeMap<String, String>,
    known: BTreeSet<&'static str>,
}

impl Options {
    pub(crate) fn set(&mut self, key: &str, value: impl Into<String>) {
        self.given.insert(key.to_lowercase(), value.into());
    }

    pub(crate) fn inherit(&mut self, other: &Self) {
        self.defaults = other.given.clone();
    }

    pub(crate) fn take(&mut self, key: &'static str) -> Option<String> {
        self.known.insert(key);
        let default = self.defaults.remove(key);
        self.given.remove(key).or(default)
    }

    pub(crate) fn peek(&self, key: &str) -> Option<&str> {
        let value = self.given.get(key).or(self.defaults.get(key));
        value.map(String::as_str)
    }

    /// The options that have been taken since these were `earlier`.
    pub(crate) fn taken_since(&self, earlier: &Self) -> BTreeMap<String, String> {
        let taken = self.known.difference(&earlier.known);
        let given = |key: &&str| Some((key.to_string(), earlier.peek(key)?.to_owned()));
        taken.filter_map(given).collect()
    }

    /// Reads an option that another part may want too.
    pub(crate) fn share(&mut self, key: &'static str) -> Option<String> {
        self.known.insert(key);
        self.peek(key).map(String::from)
    }

    /// Takes an option through `parse`, which sees it trimmed and in lower case.
    pub(crate) fn take_with<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.take(key)
            .map(|text| {
                parse(&text.trim().to_lowercase()).ok_or_else(|| {
                    Error::invalid(format!("option '{key}' is '{text}'; use {expected}"))
                })
            })
            .transpose()
    }

    pub(crate) fn take_bool(&mut self, key: &'static str) -> Result<Option<bool>> {
        self.take_with(key, "true or false", |text| text.parse().ok())
    }

    pub(crate) fn take_millis(&mut self, key: &'static str) -> Result<Option<Duration>> {
        self.take_with(key, "milliseconds, from 1 to 2147483647", |text| {
            let millis = text.parse::<i32>().ok().filter(|millis| *millis > 0)?;
            Some(Duration::from_millis(millis as u64))
        })
    }

    pub(crate) fn finish(self) -> Result<()> {
        let Some(key) = (self.given.keys()).find(|key| !self.known.contains(key.as_str())) else {
            return Ok(());
        };
        // DataFusion puts `format.` before a key without a dot.
        let key = key.strip_prefix("format.").unwrap_or(key);
        Err(Error::invalid(format!(
            "unknown option '{key}'; this location takes {}",
            Vec::from_iter(self.known).join(", ")
        )))
    }
}

impl FromIterator<(String, String)> for Options {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let mut options = Self::default();
        for (key, value) in pairs {
            options.set(&key, value);
        }
        options
    }
}
