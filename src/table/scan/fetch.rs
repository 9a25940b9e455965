//! Fetches a partition's rows, ahead of its stream.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use tokio::sync::{SemaphorePermit, mpsc};

use super::{Run, SMALL_LIMIT, Scan};
use crate::key::KeyRangeSet;
use crate::source::{Budget, Reservation, RowBlock, ScanContext};
use crate::split::{ReplyLimits, SplitReader};

/// Three replies are alive at once (arriving, queued, decoding), each with its index.
const REPLIES_PER_BUDGET: usize = 6;
/// A partition that nobody has read for this long closes its scanner and gives up its slot, so
/// that a consumer which waits for a later partition cannot deadlock.
const STALL: Duration = Duration::from_secs(2);
const STALL_WHILE_OTHERS_WAIT: Duration = Duration::from_millis(200);
/// A throttled scan takes steps of about this share of a second.
const THROTTLE_STEPS: u64 = 10;

pub(super) enum Rows {
    Raw(RowBlock),
    Decoded(RecordBatch),
}

type Delivery = (Rows, Reservation);
/// The right to keep a scanner open.
pub(super) type Slot<'a> = Option<SemaphorePermit<'a>>;

/// What the scanners of one partition have in common.
pub(super) struct Fetcher<'a> {
    pub(super) run: &'a Run,
    pub(super) partition: usize,
    /// For each scanner.
    budget: Budget,
    sender: mpsc::Sender<Delivery>,
    started: Instant,
}

pub(super) async fn fetch(
    run: Arc<Run>,
    partition: usize,
    budget: Budget,
    sender: mpsc::Sender<Delivery>,
) -> Result<()> {
    let slot = run.scanner_slot().await;
    let fetcher = Fetcher {
        run: &run,
        partition,
        budget,
        sender,
        started: Instant::now(),
    };
    run.sharing.fetch(&fetcher, slot).await
}

impl<'a> Fetcher<'a> {
    /// Sends all that `reader` reads.
    pub(super) async fn drain(&self, mut reader: SplitReader, mut slot: Slot<'a>) -> Result<()> {
        let Self {
            run,
            sender,
            started,
            ..
        } = self;
        let (scan, stats) = (&run.scan, &run.stats[self.partition]);
        let mut filter_generation = None;
        let mut rows_left = scan.limit;
        // Grows when decoding drops rows, so that a LIMIT does not crawl.
        let mut rows_fetched = 0;
        while rows_left != Some(0) {
            let generation = scan
                .dynamic_filters
                .iter()
                .map(snapshot_generation)
                .reduce(u64::wrapping_add);
            if std::mem::replace(&mut filter_generation, generation) != generation {
                reader.narrow(&scan.dynamic_ranges());
            }
            let rows_dropped = scan.limit.zip(rows_left).map_or(0, |(all, left)| {
                usize::saturating_sub(rows_fetched, all - left)
            });
            let block = reader
                .next(rows_left.map(|left| left.max(rows_dropped)))
                .await?;
            stats
                .handovers
                .fetch_add(reader.take_handovers(), Ordering::Relaxed);
            if block.is_some() || rows_fetched == 0 {
                stats
                    .nanos
                    .store(started.elapsed().as_nanos() as u64, Ordering::Relaxed);
            }
            let Some(block) = block else { break };
            rows_fetched += block.len();
            if scan.discard_cells {
                stats.rows.fetch_add(block.len() as u64, Ordering::Relaxed);
            } else if !block.is_empty() {
                let delivery = self.prepare(block, &mut rows_left)?;
                let has_free_slots = run.scanner_slots.available_permits() > 0;
                let patience = if has_free_slots {
                    STALL
                } else {
                    STALL_WHILE_OTHERS_WAIT
                };
                if let Err(mpsc::error::SendTimeoutError::Timeout(delivery)) =
                    sender.send_timeout(delivery, patience).await
                {
                    reader.pause();
                    drop(slot);
                    let _ = sender.send(delivery).await;
                    slot = run.scanner_slot().await;
                }
            }
            // Files can be read without ever waiting, which would starve the other tasks.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// A reader of the partition's split.
    pub(super) fn reader(&self) -> SplitReader {
        let (scan, settings) = (&self.run.scan, &self.run.scan.settings);
        let throttled = settings.max_bytes_per_second.unwrap_or(u64::MAX) / THROTTLE_STEPS;
        let limits = ReplyLimits {
            bytes: (settings.reply_bytes.min(throttled) as usize)
                .min(self.budget.bytes / REPLIES_PER_BUDGET)
                .max(1),
            rows: settings.reply_rows.unwrap_or(i32::MAX as u64) as usize,
        };
        let is_small = scan.limit.is_some_and(|rows| rows <= SMALL_LIMIT)
            || scan
                .read
                .ranges()
                .intersect(&scan.dynamic_ranges())
                .is_points();
        let context = ScanContext {
            budget: self.budget.clone(),
            limits: settings.call_limits(),
            counters: self.run.stats[self.partition].source.clone(),
            bulk: !is_small,
            discard_cells: scan.discard_cells,
        };
        let ranges = scan.splits.splits[self.partition].ranges.clone();
        SplitReader::new(
            scan.source.clone(),
            scan.spec.clone(),
            context,
            limits,
            ranges,
        )
    }

    /// Decodes here where no call could overlap with it: under a limit, which counts decoded rows,
    /// and for files, whose bytes are still in this core's cache.
    fn prepare(&self, block: RowBlock, rows_left: &mut Option<usize>) -> Result<Delivery> {
        let Self { run, budget, .. } = self;
        if run.scan.source.capabilities().live && rows_left.is_none() {
            let reserved = budget.reserve(block.memory_size())?;
            return Ok((Rows::Raw(block), reserved));
        }
        let mut batch = run
            .scan
            .read
            .decode(&block, &run.stats[self.partition].decode)?;
        if let Some(left) = rows_left {
            batch = batch.slice(0, batch.num_rows().min(*left));
            *left -= batch.num_rows();
        }
        let reserved = budget.reserve(batch.get_array_memory_size())?;
        Ok((Rows::Decoded(batch), reserved))
    }
}

impl Run {
    pub(super) async fn scanner_slot(&self) -> Slot<'_> {
        self.scanner_slots.acquire().await.ok()
    }
}

impl Scan {
    /// The keys that the dynamic filters let pass at this moment.
    pub(super) fn dynamic_ranges(&self) -> KeyRangeSet {
        let each = self
            .dynamic_filters
            .iter()
            .map(|filter| self.read.dynamic_ranges(filter));
        each.fold(KeyRangeSet::all(), |all, ranges| all.intersect(&ranges))
    }
}
