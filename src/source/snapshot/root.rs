//! Finds snapshots under a root directory, and refuses those that cannot be trusted.

use std::sync::Arc;

use super::hfile::HFiles;
use super::manifest::Manifest;
use super::proto::{self, SnapshotDescription};
use super::storage::{RegisteredStores, Storage};
use super::store_file::is_one_step;
use super::taken::Lease;
use super::{Snapshot, SnapshotSource};
use crate::error::{Error, ErrorKind, Result};
use crate::options::Options;
use crate::source::Access;

const DIRECTORY: &str = ".hbase-snapshot";
const ALLOW_COPROCESSORS: &str = "hbase.snapshot.allow_coprocessors";
const ALLOW_SKIPFLUSH: &str = "hbase.snapshot.allow_skipflush";
const SKIPFLUSH: i32 = 2;
const NAMES_IN_A_MESSAGE: usize = 10;

/// HBase's root directory, or the target of an export.
#[derive(Debug)]
pub(crate) struct SnapshotRoot {
    storage: Arc<Storage>,
    access: Access,
    allow_coprocessors: bool,
    allow_skipflush: bool,
}

/// The root and the name in `ROOT/.hbase-snapshot/NAME`.
pub(super) fn split_location(location: &str) -> Result<(&str, &str)> {
    let parts = location.trim_end_matches('/').rsplit_once('/');
    match parts.and_then(|(parent, name)| Some((parent.strip_suffix(DIRECTORY)?, name))) {
        Some(("", name)) => Ok((".", name)),
        Some((root, name)) if root.ends_with('/') => Ok((root, name)),
        _ => Err(Error::invalid(
            "a snapshot's location is ROOT/.hbase-snapshot/NAME, where ROOT is HBase's root \
             directory or the target of an export",
        )),
    }
}

impl SnapshotRoot {
    pub(crate) fn open(
        root: &str,
        options: &mut Options,
        stores: RegisteredStores<'_>,
    ) -> Result<Self> {
        Ok(Self {
            access: Access::of(options),
            allow_coprocessors: options.take_bool(ALLOW_COPROCESSORS)?.unwrap_or(false),
            allow_skipflush: options.take_bool(ALLOW_SKIPFLUSH)?.unwrap_or(false),
            storage: Arc::new(Storage::open(root, options, stores)?),
        })
    }

    pub(crate) async fn list(&self) -> Result<Vec<String>> {
        let mut names = self.storage.subdirectories(DIRECTORY).await?;
        names.retain(|name| is_one_step(name));
        Ok(names)
    }

    pub(crate) async fn snapshot(
        &self,
        name: &str,
        lease: Option<Lease>,
    ) -> Result<SnapshotSource> {
        if !is_one_step(name) {
            return Err(Error::invalid(format!("{name:?} is not a snapshot's name")));
        }
        let location = format!("{}/{DIRECTORY}/{name}", self.storage);
        let read = async |file| {
            let path = format!("{DIRECTORY}/{name}/{file}");
            self.storage.read_whole(&path).await
        };
        let (description, manifest) =
            futures::try_join!(read(".snapshotinfo"), read("data.manifest"))?;
        let Some(description) = description else {
            return Err(self.explain_absence(name).await);
        };
        let (description, manifest) = self
            .parse(&description, manifest.as_deref())
            .map_err(|error| error.context(format!("cannot read snapshot {location}")))?;
        let lifetime = description.ttl_seconds.saturating_mul(1000);
        let snapshot = Snapshot {
            location,
            access: self.access.clone(),
            taken_at: description.creation_time,
            expires_at: (lifetime > 0).then(|| description.creation_time.saturating_add(lifetime)),
            manifest,
            files: HFiles::new(self.storage.clone()),
            lease,
        };
        snapshot.check_still_exists()?;
        Ok(SnapshotSource(Arc::new(snapshot)))
    }

    fn parse(
        &self,
        description: &[u8],
        manifest: Option<&[u8]>,
    ) -> Result<(SnapshotDescription, Manifest)> {
        let description: SnapshotDescription = proto::decode(description, ".snapshotinfo")?;
        if description.creation_time <= 0 {
            return Err(Error::corrupt(".snapshotinfo is corrupt: it has no time"));
        }
        if description.version != 2 {
            return Err(Error::unsupported(format!(
                "its manifest has version {}, and only version 2 can be read",
                description.version
            )));
        }
        if description.kind == Some(SKIPFLUSH) && !self.allow_skipflush {
            return Err(Error::unsupported(format!(
                "it was taken with SKIPFLUSH, so it lacks recent writes and deletes; \
                 set the option '{ALLOW_SKIPFLUSH}' to true to read it as it is"
            )));
        }
        let manifest = Manifest::parse(manifest.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                "it is unfinished: data.manifest is missing",
            )
        })?)?;
        if !manifest.coprocessors.is_empty() && !self.allow_coprocessors {
            return Err(Error::unsupported(format!(
                "its table has coprocessors, which may change what a scan returns ({}); \
                 set the option '{ALLOW_COPROCESSORS}' to true to read the stored cells",
                manifest.coprocessors.join(", ")
            )));
        }
        Ok((description, manifest))
    }

    async fn explain_absence(&self, name: &str) -> Error {
        let in_progress = format!("{DIRECTORY}/.tmp/{name}/.snapshotinfo");
        let names = self.list().await.unwrap_or_default();
        let reason = if names.iter().any(|listed| listed == name)
            || matches!(self.storage.read_whole(&in_progress).await, Ok(Some(_)))
        {
            "is unfinished; wait until it has been taken or exported".to_owned()
        } else if names.is_empty() {
            "does not exist, nor does any other; check the root directory".to_owned()
        } else {
            let shown = &names[..names.len().min(NAMES_IN_A_MESSAGE)];
            format!(
                "does not exist; among those that do are {}",
                shown.join(", ")
            )
        };
        let message = format!("snapshot {name} in {} {reason}", self.storage);
        Error::new(ErrorKind::NotFound, message)
    }
}
