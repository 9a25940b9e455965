//! What a partition that has run dry does for the busy ones.

use std::slice;
use std::sync::Arc;

use datafusion::error::Result;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, TryStreamExt};
use tokio::sync::Semaphore;

use super::Scan;
use super::fetch::{Fetcher, Slot};
use crate::split::{Ownership, SplitReader, SplitStrategy};

#[derive(Debug)]
pub(super) enum Sharing {
    Nothing,
    /// It takes over their keys, and yields those rows itself.
    Keys(Arc<Ownership>),
    /// It leaves a permit here, with which another reads its own split through one more scanner.
    Scanners(Semaphore),
}

impl Sharing {
    pub(super) fn of(scan: &Scan) -> Self {
        let splits = &scan.splits.splits;
        let may_share = scan.settings.rebalance
            && scan.settings.split_strategy == SplitStrategy::Auto
            && scan.source.capabilities().live
            && splits.len() > 1
            && scan.order.is_empty()
            && scan.limit.is_none()
            && !scan.read.ranges().is_points();
        if may_share && scan.is_shipped {
            Self::Scanners(Semaphore::new(0))
        } else if may_share && splits.len() <= scan.max_open_scanners {
            Self::Keys(Ownership::new(splits, scan.splits.region_starts.clone()).into())
        } else {
            Self::Nothing
        }
    }

    pub(super) async fn fetch<'a>(&self, fetcher: &Fetcher<'a>, slot: Slot<'a>) -> Result<()> {
        let mut reader = fetcher.reader();
        match self {
            Self::Nothing => {}
            Self::Keys(ownership) => reader.rebalance(ownership, fetcher.partition),
            Self::Scanners(idle) => return fetch_with_help(fetcher, reader, slot, idle).await,
        }
        fetcher.drain(reader, slot).await
    }
}

/// Keys pass only between the scanners of this one execution, which fails if any of them does.
async fn fetch_with_help<'a>(
    fetcher: &Fetcher<'a>,
    mut first: SplitReader,
    slot: Slot<'a>,
    idle: &Semaphore,
) -> Result<()> {
    let plan = &fetcher.run.scan.splits;
    let split = slice::from_ref(&plan.splits[fetcher.partition]);
    let ownership = Arc::new(Ownership::new(split, plan.region_starts.clone()));
    first.rebalance(&ownership, 0);
    let mut scanners = FuturesUnordered::from_iter([fetcher.drain(first, slot).boxed()]);
    loop {
        tokio::select! {
            biased;
            ended = scanners.try_next() => if ended?.is_none() {
                break;
            },
            lent = idle.acquire(), if !ownership.is_finished() => {
                let mut helper = fetcher.reader();
                helper.help(&ownership);
                let help = async move {
                    let _lent = lent;
                    fetcher.drain(helper, fetcher.run.scanner_slot().await).await
                };
                scanners.push(help.boxed());
            }
        }
    }
    idle.add_permits(1);
    Ok(())
}
