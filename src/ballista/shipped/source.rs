//! A source that opens on first use, since decoding a plan cannot wait.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::error::{Error, ErrorKind, Result};
use crate::key::KeyRangeSet;
use crate::options::Options;
use crate::source::{
    Address, Capabilities, FetchSize, KeySample, Region, RowBlock, ScanContext, ScanSpec, Scanner,
    Source, TableName,
};
use crate::table::location;

/// What the client has learnt of a source.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct SourceFacts {
    address: Address,
    table: TableName,
    description: String,
    capabilities: Capabilities,
}

impl SourceFacts {
    pub(super) fn of(source: &dyn Source) -> Self {
        Self {
            address: source.address(),
            table: source.table().clone(),
            description: source.describe(),
            capabilities: source.capabilities(),
        }
    }
}

#[derive(Clone)]
pub(super) struct LazySource(Arc<Lazy>);

struct Lazy {
    facts: SourceFacts,
    options: Options,
    opened: OnceCell<Arc<dyn Source>>,
}

impl LazySource {
    pub(super) fn new(facts: SourceFacts, own: &Options) -> Self {
        Self(Arc::new(Lazy {
            options: facts.address.access.over(own),
            facts,
            opened: OnceCell::new(),
        }))
    }

    async fn open(&self) -> Result<&Arc<dyn Source>> {
        let Address {
            location, taken_at, ..
        } = &self.0.facts.address;
        let open = async || {
            let source = location::open(location, &mut self.0.options.clone(), None).await?;
            if source.address().taken_at != *taken_at {
                let message = format!(
                    "the table was defined on {}, but here it is {}; give every machine the same \
                     files, or define the table again",
                    self.describe(),
                    source.describe()
                );
                return Err(Error::new(ErrorKind::NotFound, message));
            }
            Ok(source)
        };
        self.0.opened.get_or_try_init(open).await
    }
}

#[async_trait]
impl Source for LazySource {
    fn table(&self) -> &TableName {
        &self.0.facts.table
    }

    fn describe(&self) -> String {
        self.0.facts.description.clone()
    }

    fn address(&self) -> Address {
        self.0.facts.address.clone()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.facts.capabilities
    }

    async fn families(&self) -> Result<Vec<Bytes>> {
        self.open().await?.families().await
    }

    async fn regions(&self, context: &ScanContext) -> Result<Vec<Region>> {
        self.open().await?.regions(context).await
    }

    async fn distribution(
        &self,
        spec: &ScanSpec,
        ranges: &KeyRangeSet,
        steps: usize,
    ) -> Result<Option<Vec<KeySample>>> {
        self.open().await?.distribution(spec, ranges, steps).await
    }

    fn scan(
        &self,
        spec: Arc<ScanSpec>,
        ranges: KeyRangeSet,
        context: ScanContext,
    ) -> Box<dyn Scanner> {
        Box::new(LazyScanner {
            source: self.clone(),
            spec,
            ranges,
            context,
            started: None,
        })
    }
}

impl fmt::Debug for LazySource {
    // The options hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LazySource").field(&self.describe()).finish()
    }
}

struct LazyScanner {
    source: LazySource,
    spec: Arc<ScanSpec>,
    ranges: KeyRangeSet,
    context: ScanContext,
    started: Option<Box<dyn Scanner>>,
}

#[async_trait]
impl Scanner for LazyScanner {
    async fn next(&mut self, size: FetchSize) -> Result<Option<RowBlock>> {
        let source = self.source.open().await?;
        let start = || source.scan(self.spec.clone(), self.ranges.clone(), self.context.clone());
        self.started.get_or_insert_with(start).next(size).await
    }

    fn unread(&self) -> &KeyRangeSet {
        (self.started.as_ref()).map_or(&self.ranges, |scanner| scanner.unread())
    }
}
