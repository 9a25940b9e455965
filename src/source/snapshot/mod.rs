//! A table as a snapshot's files hold it, read with no server.

mod cache;
mod distribution;
mod hfile;
mod manifest;
mod proto;
mod root;
mod scan;
mod storage;
mod store;
mod store_file;
mod taken;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, SecondsFormat, Utc};

pub(crate) use storage::RegisteredStores;
pub(crate) use taken::{SnapshotRequest, delete_taken_snapshots};

use self::hfile::HFiles;
use self::manifest::{Family, Manifest};
pub(crate) use self::root::SnapshotRoot;
use self::taken::Lease;
use super::{
    Access, Address, Capabilities, KeySample, Region, ScanContext, ScanSpec, Scanner, Source,
    TableName,
};
use crate::error::{Error, ErrorKind, Result};
use crate::key::{Escaped, KeyRangeSet};
use crate::options::Options;

#[derive(Clone)]
pub(crate) struct SnapshotSource(Arc<Snapshot>);

struct Snapshot {
    /// `ROOT/.hbase-snapshot/NAME`
    location: String,
    access: Access,
    /// In milliseconds. Cells expire as of this time, as in a scan made then.
    taken_at: i64,
    expires_at: Option<i64>,
    manifest: Manifest,
    files: HFiles,
    /// Present if this process took the snapshot.
    lease: Option<Lease>,
}

impl SnapshotSource {
    /// Opens `ROOT/.hbase-snapshot/NAME`.
    pub(crate) async fn open(
        location: &str,
        options: &mut Options,
        stores: RegisteredStores<'_>,
    ) -> Result<Self> {
        let (root, name) = root::split_location(location)?;
        SnapshotRoot::open(root, options, stores)?
            .snapshot(name, None)
            .await
    }
}

impl Snapshot {
    fn check_still_exists(&self) -> Result<()> {
        if self.lease.as_ref().is_some_and(Lease::is_released) {
            let message = format!("snapshot {} was deleted at shutdown", self.location);
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        match self.expires_at {
            Some(time) if time < Utc::now().timestamp_millis() => Err(Error::new(
                ErrorKind::NotFound,
                format!(
                    "snapshot {} expired at {}, so HBase may delete its files at any moment; \
                     take a new one",
                    self.location,
                    show_time(time)
                ),
            )),
            _ => Ok(()),
        }
    }

    /// The families that `spec` reads, if they can be read.
    fn families(&self, spec: &ScanSpec) -> Result<Vec<(Bytes, Family)>> {
        self.check_still_exists()?;
        let readable = |name: Bytes| {
            let refuse = |kind, reason| {
                let (name, location) = (Escaped(&name), &self.location);
                Err(Error::new(
                    kind,
                    format!("family {name} of snapshot {location} {reason}"),
                ))
            };
            match self.manifest.families.get(&name) {
                None => refuse(ErrorKind::NotFound, "does not exist"),
                Some(family) if family.new_version_behavior => refuse(
                    ErrorKind::Unsupported,
                    "has NEW_VERSION_BEHAVIOR, which only a live scan applies",
                ),
                Some(_) if name.starts_with(b"L#") => refuse(
                    ErrorKind::Unsupported,
                    "is a Phoenix local index, which only Phoenix can read",
                ),
                Some(family) => Ok((name, *family)),
            }
        };
        spec.families().into_iter().map(readable).collect()
    }
}

fn show_time(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis).map_or_else(
        || millis.to_string(),
        |time| time.to_rfc3339_opts(SecondsFormat::Millis, true),
    )
}

#[async_trait]
impl Source for SnapshotSource {
    fn table(&self) -> &TableName {
        &self.0.manifest.table
    }

    fn describe(&self) -> String {
        format!("{} as of {}", self.0.location, show_time(self.0.taken_at))
    }

    fn address(&self) -> Address {
        Address {
            location: self.0.location.clone(),
            access: self.0.access.clone(),
            taken_at: Some(self.0.taken_at),
        }
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            older_versions: true,
            ..Capabilities::default()
        }
    }

    async fn families(&self) -> Result<Vec<Bytes>> {
        Ok(self.0.manifest.families.keys().cloned().collect())
    }

    async fn regions(&self, _: &ScanContext) -> Result<Vec<Region>> {
        Ok(self.0.manifest.regions())
    }

    async fn distribution(
        &self,
        spec: &ScanSpec,
        ranges: &KeyRangeSet,
        steps: usize,
    ) -> Result<Option<Vec<KeySample>>> {
        let samples = distribution::sample(&self.0, spec, ranges, steps);
        samples.await.map(Some)
    }

    fn scan(
        &self,
        spec: Arc<ScanSpec>,
        ranges: KeyRangeSet,
        context: ScanContext,
    ) -> Box<dyn Scanner> {
        let snapshot = self.0.clone();
        Box::new(scan::SnapshotScanner::new(snapshot, spec, ranges, context))
    }
}

impl fmt::Debug for SnapshotSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location = &self.0.location;
        f.debug_tuple("SnapshotSource").field(location).finish()
    }
}
