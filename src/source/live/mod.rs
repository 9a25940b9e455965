//! Tables on a running cluster.

pub(crate) mod background;
mod cluster;
mod limits;
mod recovery;
mod request;
mod rpc;
mod scanner;
pub(crate) mod security;
mod sparse_trial;
mod thrift;
mod transport;
mod write;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

pub(crate) use cluster::Cluster;
use recovery::{Failure, Recovery};
pub(crate) use rpc::Master;
use scanner::LiveScanner;

use super::{Address, Capabilities, Region, ScanContext, ScanSpec, Scanner, Source, TableName};
use crate::error::{Error, ErrorKind, Result};
use crate::key::KeyRangeSet;

#[derive(Debug, Clone)]
pub(crate) struct LiveSource {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) table: TableName,
}

#[async_trait]
impl Source for LiveSource {
    fn table(&self) -> &TableName {
        &self.table
    }

    fn describe(&self) -> String {
        format!("{}/{}", self.cluster.url, self.table)
    }

    fn address(&self) -> Address {
        Address {
            location: self.describe(),
            access: self.cluster.access.clone(),
            taken_at: None,
        }
    }

    fn capabilities(&self) -> Capabilities {
        self.cluster.transport.capabilities()
    }

    fn as_live(&self) -> Option<&LiveSource> {
        Some(self)
    }

    async fn families(&self) -> Result<Vec<Bytes>> {
        let Self { cluster, table } = self;
        let attempt = || cluster.transport.families(table);
        let families = cluster.patience.retry(attempt).await;
        let families = families.map_err(|error| match error.is_missing_permission() {
            true => error.context(format!(
                "HBase lists the families of '{table}' only to a user with CREATE or ADMIN; \
                 with READ alone, name the columns in CREATE EXTERNAL TABLE"
            )),
            false => error,
        });
        let mut families = families?.ok_or_else(|| {
            let message = format!(
                "table '{table}' does not exist at {}; names are case-sensitive, \
                 and a table in a namespace is written namespace:name",
                cluster.url
            );
            Error::new(ErrorKind::NotFound, message)
        })?;
        families.sort();
        Ok(families)
    }

    async fn regions(&self, _context: &ScanContext) -> Result<Vec<Region>> {
        let attempt = || async {
            let mut regions = self.cluster.transport.regions(&self.table).await?;
            if regions.is_empty() {
                self.families().await?;
            }
            regions.sort_by(|a, b| a.range.start().cmp(b.range.start()));
            // A gateway lists each read replica.
            regions.dedup_by(|a, b| a.range == b.range);
            if !super::tile_key_space(&regions) {
                let message = "the regions have a hole or an overlap; if no split or merge is \
                               under way, check the table with hbck";
                let error = Error::new(ErrorKind::Unavailable, message);
                return Err(Failure::new(Recovery::BackOff, error));
            }
            Ok(regions)
        };
        let regions = self.cluster.patience.retry(attempt).await;
        regions
            .map_err(|error| error.context(format!("cannot list the regions of '{}'", self.table)))
    }

    fn scan(
        &self,
        spec: Arc<ScanSpec>,
        ranges: KeyRangeSet,
        context: ScanContext,
    ) -> Box<dyn Scanner> {
        Box::new(LiveScanner::new(self.clone(), spec, ranges, context))
    }
}
