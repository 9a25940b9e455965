//! Where cells come from: a live cluster or a snapshot's files. Knows no DataFusion and no Arrow.

mod address;
mod block;
mod context;
pub(crate) mod live;
mod name;
pub(crate) mod snapshot;
mod spec;
mod write;

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[cfg(feature = "ballista")]
pub(crate) use address::PORTABLE_OPTIONS;
pub(crate) use address::{Access, Address};
pub(crate) use block::{BufferId, Cell, RowBlock, RowBlockBuilder, ValueRef};
pub(crate) use context::{
    Budget, CallLimits, MemoryLedger, Reservation, ScanContext, ScanCounters,
};
pub(crate) use name::TableName;
pub(crate) use spec::{
    CompareOp, Comparison, FamilySelection, Qualifiers, RowFilter, ScanSpec, Selection, Selector,
};
pub(crate) use write::{Put, PutCell};

use crate::error::Result;
use crate::key::{KeyRange, KeyRangeSet};

/// One table's cells, by key range.
#[async_trait]
pub(crate) trait Source: Debug + Send + Sync {
    fn table(&self) -> &TableName;

    /// What EXPLAIN shows of the source. Holds no secret.
    fn describe(&self) -> String;

    #[cfg_attr(not(feature = "ballista"), allow(dead_code))]
    fn address(&self) -> Address;

    fn capabilities(&self) -> Capabilities;

    /// The table on its cluster, which is the only kind that can be written.
    fn as_live(&self) -> Option<&live::LiveSource> {
        None
    }

    /// The table's column families, sorted.
    async fn families(&self) -> Result<Vec<Bytes>>;

    /// The regions in key order. They tile the key space, but may be out of date: they guide
    /// splitting and never decide which rows are read.
    async fn regions(&self, context: &ScanContext) -> Result<Vec<Region>>;

    /// Where the bytes that `spec` reads lie within `ranges`, in key order and in steps of about
    /// `1 / steps` of the whole or finer; `None` if only a scan can tell.
    async fn distribution(
        &self,
        _spec: &ScanSpec,
        _ranges: &KeyRangeSet,
        _steps: usize,
    ) -> Result<Option<Vec<KeySample>>> {
        Ok(None)
    }

    /// Starts reading `ranges`. Nothing happens until the first [`Scanner::next`].
    fn scan(
        &self,
        spec: Arc<ScanSpec>,
        ranges: KeyRangeSet,
        context: ScanContext,
    ) -> Box<dyn Scanner>;
}

impl dyn Source {
    /// Many URLs reach one cluster, so any live table of this name may be it.
    pub(crate) fn may_be_live(&self, table: &TableName) -> bool {
        self.as_live().is_some_and(|live| live.table == *table)
    }
}

/// Yields every row of its ranges once, whole and in key order, or an error.
/// Dropping it at any moment, even within `next`, frees what it holds on a server.
#[async_trait]
pub(crate) trait Scanner: Send {
    /// The next rows, or `None` at the end. A block may be empty.
    async fn next(&mut self, size: FetchSize) -> Result<Option<RowBlock>>;

    /// The keys that later calls will read.
    fn unread(&self) -> &KeyRangeSet;
}

/// How much one [`Scanner::next`] should bring. A single row may exceed `bytes`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FetchSize {
    pub(crate) bytes: usize,
    /// The most rows to ask a server for in one call.
    pub(crate) rows: usize,
    /// The caller wants no more rows than this from the whole rest of the scan.
    pub(crate) remaining_rows: Option<usize>,
}

/// What a source can do. The planner claims nothing beyond it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Capabilities {
    pub(crate) reverse_scans: bool,
    /// Whether [`ScanSpec::filter`] saves anything.
    pub(crate) server_filters: bool,
    /// Whether [`ScanSpec::max_versions`] may exceed 1.
    pub(crate) older_versions: bool,
    /// Whether scans wait on servers, and so gain from prefetching and rebalancing.
    pub(crate) live: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) range: KeyRange,
    /// An estimate of the uncompressed size. Neither 0 nor `None` means that there are no rows.
    pub(crate) bytes: Option<u64>,
}

/// About `bytes` bytes lie from `key` up to the next sample's key. `key` need not be a real row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct KeySample {
    pub(crate) key: Bytes,
    pub(crate) bytes: u64,
}

/// Whether `regions`, in their order, cover every key exactly once.
pub(crate) fn tile_key_space(regions: &[Region]) -> bool {
    let mut next_start = Some(&Bytes::new()).cloned();
    regions.iter().all(|Region { range, .. }| {
        let start = std::mem::replace(&mut next_start, range.stop().cloned());
        start.as_ref() == Some(range.start()) && range.stop().is_none_or(|s| s > range.start())
    }) && next_start.is_none()
}
