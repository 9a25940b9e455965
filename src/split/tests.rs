//! Seeded properties of splitting and rebalancing, over keys held in memory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::join_all;

use super::*;
use crate::error::Result;
use crate::key::testing::{random_key, random_ranges};
use crate::key::{KeyRange, successor};
use crate::source::*;

#[derive(Debug, Clone)]
struct Keys {
    table: TableName,
    keys: Arc<BTreeSet<Bytes>>,
    regions: Vec<Region>,
    has_index: bool,
}

impl Keys {
    fn new(
        keys: BTreeSet<Bytes>,
        starts: BTreeSet<Bytes>,
        mut size: impl FnMut() -> Option<u64>,
    ) -> Self {
        let stops = starts.iter().cloned().map(Some).chain([None]);
        let bounds = [Bytes::new()].into_iter().chain(starts.clone()).zip(stops);
        let region = |(start, stop)| Region {
            range: KeyRange::new(start, stop),
            bytes: size(),
        };
        Self {
            table: "t".parse().unwrap(),
            keys: keys.into(),
            regions: bounds.map(region).collect(),
            has_index: false,
        }
    }

    fn random(rng: &mut fastrand::Rng) -> Self {
        let count = [0, 1, 3, 300][rng.usize(..4)];
        let keys = (0..count).map(|_| random_key(rng)).collect();
        let starts = (0..rng.usize(..6)).map(|_| random_key(rng)).collect();
        let (has_index, sizes) = (rng.bool(), rng.u8(..4));
        let size = || {
            [
                Some(0),
                None,
                Some(rng.u64(..1 << 34)),
                rng.bool().then_some(1),
            ][sizes as usize]
        };
        Self {
            has_index,
            ..Self::new(keys, starts, size)
        }
    }

    fn within(&self, ranges: &KeyRangeSet) -> Vec<Bytes> {
        self.keys
            .iter()
            .filter(|key| ranges.contains(key))
            .cloned()
            .collect()
    }

    async fn plan(&self, ranges: &KeyRangeSet, strategy: SplitStrategy, count: usize) -> SplitPlan {
        let options = SplitOptions {
            strategy,
            partitions: count,
            splits_per_region: Some(count),
            merge_step: count,
            min_split_bytes: 0,
            probe_timeout: Duration::from_secs(60),
        };
        let splitter = Splitter::new(Arc::new(self.clone()));
        splitter
            .plan(&spec(), ranges, options, ScanContext::default())
            .await
            .unwrap()
    }
}

#[async_trait]
impl Source for Keys {
    fn table(&self) -> &TableName {
        &self.table
    }

    fn describe(&self) -> String {
        self.table.to_string()
    }

    fn address(&self) -> crate::source::Address {
        Default::default()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            reverse_scans: true,
            live: true,
            ..Capabilities::default()
        }
    }

    async fn families(&self) -> Result<Vec<Bytes>> {
        Ok(spec().families())
    }

    async fn regions(&self, _: &ScanContext) -> Result<Vec<Region>> {
        Ok(self.regions.clone())
    }

    async fn distribution(
        &self,
        _: &ScanSpec,
        ranges: &KeyRangeSet,
        _: usize,
    ) -> Result<Option<Vec<KeySample>>> {
        let samples = self
            .within(ranges)
            .into_iter()
            .map(|key| KeySample { key, bytes: 10 });
        Ok(self.has_index.then(|| samples.collect()))
    }

    fn scan(
        &self,
        spec: Arc<ScanSpec>,
        ranges: KeyRangeSet,
        context: ScanContext,
    ) -> Box<dyn Scanner> {
        Box::new((self.clone(), spec, ranges, context))
    }
}

#[async_trait]
impl Scanner for (Keys, Arc<ScanSpec>, KeyRangeSet, ScanContext) {
    async fn next(&mut self, size: FetchSize) -> Result<Option<RowBlock>> {
        let (source, spec, unread, context) = self;
        for _ in 0..fastrand::usize(..4) {
            tokio::task::yield_now().await;
        }
        let mut keys = source.within(unread);
        if spec.reverse {
            keys.reverse();
        }
        keys.truncate(size.rows);
        let Some(last) = keys.last() else {
            return Ok(None);
        };
        *unread = match spec.reverse {
            true => unread.below(last),
            false => unread.starting_at(&successor(last)),
        };
        context.counters.record_call(keys.len() * 100);
        let mut block = RowBlockBuilder::new(&spec.selection, 0);
        keys.iter().for_each(|key| block.start_row(key));
        Ok(Some(block.finish()))
    }

    fn unread(&self) -> &KeyRangeSet {
        &self.2
    }
}

fn spec() -> ScanSpec {
    ScanSpec::new(Vec::new(), vec!["f".into()])
}

#[tokio::test]
async fn every_strategy_covers_exactly_the_keys_asked_for() {
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let table = Keys::random(&mut rng);
        let ranges = if rng.bool() {
            KeyRangeSet::all()
        } else {
            random_ranges(&mut rng)
        };
        for strategy in SplitStrategy::ALL {
            let count = rng.usize(1..18);
            let splits = table.plan(&ranges, strategy, count).await.splits;
            let case = format!("seed {seed}, {strategy}: {splits:?}");
            let covered: KeyRangeSet = splits
                .iter()
                .flat_map(|s| s.ranges.ranges().to_vec())
                .collect();
            assert!(covered.without(&ranges).is_empty(), "{case}");
            assert!(ranges.without(&covered).is_empty(), "{case}");
            assert!(
                splits.iter().all(|split| !split.ranges.is_empty()),
                "{case}"
            );
            assert!(
                splits.is_sorted_by(|a, b| a.hull().is_below(b.hull().start())),
                "{case}"
            );
            let rows: Vec<_> = splits
                .iter()
                .flat_map(|split| table.within(&split.ranges))
                .collect();
            assert_eq!(rows, table.within(&ranges), "{case}");
            assert!(
                strategy != SplitStrategy::Auto || splits.len() <= count,
                "{case}"
            );
        }
    }
}

#[tokio::test]
async fn exact_splits_differ_by_less_than_a_percent() {
    let keys = (0..30_011_u64)
        .map(|n| Bytes::from((n * n).to_string()))
        .collect();
    let table = Keys::new(keys, BTreeSet::new(), || None);
    let splits = table
        .plan(&KeyRangeSet::all(), SplitStrategy::Exact, 7)
        .await
        .splits;
    assert_eq!(splits.len(), 7);
    for split in splits {
        let share = table.within(&split.ranges).len() as f64 * 7.0 / 30_011.0;
        assert!((0.99..1.01).contains(&share), "{share}");
    }
}

/// Reads `blocks` blocks of a partition or as a helper, or all, and counts its hand-overs.
async fn read(
    table: &Keys,
    spec: &ScanSpec,
    ownership: &Arc<Ownership>,
    partition: Option<usize>,
    blocks: usize,
) -> (Vec<Bytes>, u64) {
    let (source, spec) = (Arc::new(table.clone()), Arc::new(spec.clone()));
    let limits = ReplyLimits {
        bytes: 1,
        rows: 1 + partition.unwrap_or(1) % 3,
    };
    let mut reader = SplitReader::new(
        source,
        spec,
        ScanContext::default(),
        limits,
        KeyRangeSet::empty(),
    );
    match partition {
        Some(partition) => reader.rebalance(ownership, partition),
        None => reader.help(ownership),
    }
    let mut rows = Vec::new();
    for _ in 0..blocks {
        let Some(block) = reader.next(None).await.unwrap() else {
            break;
        };
        rows.extend(block.keys().map(Bytes::copy_from_slice));
    }
    (rows, reader.take_handovers())
}

#[tokio::test]
async fn handovers_retries_and_reruns_keep_every_row_once() {
    let mut handovers = 0;
    for seed in 0..60 {
        fastrand::seed(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let table = Keys::random(&mut rng);
        let ranges = if rng.bool() {
            KeyRangeSet::all()
        } else {
            random_ranges(&mut rng)
        };
        let plan = table.plan(&ranges, SplitStrategy::Uniform, 2).await;
        let ownership = Arc::new(Ownership::new(&plan.splits, plan.region_starts.clone()));
        let mut spec = spec();
        spec.filter = rng.bool().then(|| RowFilter::All(Vec::new()));
        for run in 0..2 {
            let partitions = (0..plan.splits.len()).map(|partition| {
                let (table, spec, ownership) = (&table, &spec, &ownership);
                let fails_after = (seed % 3 == 0 && rng.u8(..4) == 0).then(|| rng.usize(1..30));
                async move {
                    if let Some(blocks) = fails_after {
                        read(table, spec, ownership, Some(partition), blocks).await;
                    }
                    read(table, spec, ownership, Some(partition), usize::MAX).await
                }
            });
            let (rows, counts): (Vec<_>, Vec<_>) = join_all(partitions).await.into_iter().unzip();
            let mut rows = rows.concat();
            rows.sort();
            assert_eq!(rows, table.within(&ranges), "seed {seed}, run {run}");
            handovers += counts.iter().sum::<u64>();
        }
    }
    assert!(handovers > 100, "{handovers}");
}

#[tokio::test]
async fn helpers_that_come_and_go_keep_every_row_once() {
    let mut handovers = 0;
    for seed in 0..100 {
        fastrand::seed(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let table = Keys::random(&mut rng);
        let ranges = random_ranges(&mut rng).union(&KeyRange::prefix(b"9").into());
        let ownership = Ownership::new(&SplitPlan::whole(&ranges).splits, Arc::default());
        let (ownership, mut spec) = (Arc::new(ownership), spec());
        spec.filter = rng.bool().then(|| RowFilter::All(Vec::new()));
        let members = [None, Some(0), None, None].map(async |mut partition| {
            let mut results = Vec::new();
            while !ownership.is_finished() {
                results.push(read(&table, &spec, &ownership, partition.take(), usize::MAX).await);
            }
            results
        });
        let (rows, counts): (Vec<_>, Vec<_>) = join_all(members).await.concat().into_iter().unzip();
        let mut rows = rows.concat();
        rows.sort();
        assert_eq!(rows, table.within(&ranges), "seed {seed}");
        handovers += counts.iter().sum::<u64>();
    }
    assert!(handovers > 100, "{handovers}");
}
