//! Reads one partition's keys: sizes the replies, and takes over others' work when it runs dry.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::ownership::{Offer, Ownership, Share};
use super::probe::{Answer, Prober, Question};
use crate::error::Result;
use crate::key::{KeyRange, KeyRangeSet, distance, interpolate, successor};
use crate::source::{FetchSize, RowBlock, ScanContext, ScanSpec, Scanner, Source};

const FIRST_REPLY_BYTES: usize = 64 << 10;
/// Keys under a call in flight cannot be handed over, so such calls stay about this short.
const REBALANCING_CALL_TIME: Duration = Duration::from_millis(250);
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a dry partition looks for work while no other has a call in flight.
const GRACE: Duration = Duration::from_millis(20);
/// Under a server filter, a partition claims one part in this many of its keys at a time.
const CLAIM_PARTS: u32 = 8;
const QUICK_CLAIM: Duration = Duration::from_millis(50);

/// The most that one reply should bring.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReplyLimits {
    pub(crate) bytes: usize,
    pub(crate) rows: usize,
}

pub(crate) struct SplitReader {
    prober: Prober,
    limits: ReplyLimits,
    /// Without a share, what is unread; with one, a superset of the keys still wanted.
    wanted: KeyRangeSet,
    share: Option<Share>,
    scanner: Option<Box<dyn Scanner>>,
    reply_bytes: usize,
    claim: Option<Claim>,
    probes_are_late: bool,
    handovers: u64,
}

/// A bounded piece of a filtered scan, whose calls are long and show no position.
struct Claim {
    until: Bytes,
    made: Instant,
    parts: u32,
}

impl SplitReader {
    pub(crate) fn new(
        source: Arc<dyn Source>,
        spec: Arc<ScanSpec>,
        context: ScanContext,
        limits: ReplyLimits,
        ranges: KeyRangeSet,
    ) -> Self {
        let is_live = source.capabilities().live;
        Self {
            prober: Prober {
                source,
                spec,
                context,
            },
            limits,
            wanted: ranges,
            share: None,
            scanner: None,
            reply_bytes: if is_live {
                FIRST_REPLY_BYTES
            } else {
                limits.bytes
            },
            claim: None,
            probes_are_late: false,
            handovers: 0,
        }
    }

    /// Reads what `partition` owns instead, and takes part in rebalancing.
    pub(crate) fn rebalance(&mut self, ownership: &Arc<Ownership>, partition: usize) {
        let (owned, share) = ownership.start(partition);
        self.wanted = if share.is_some() {
            KeyRangeSet::all()
        } else {
            owned
        };
        self.share = share;
    }

    /// Reads only what it can take from the others in `ownership`.
    pub(crate) fn help(&mut self, ownership: &Arc<Ownership>) {
        self.wanted = KeyRangeSet::all();
        self.share = Some(ownership.add_helper());
    }

    /// Skips the keys outside `ranges` from now on.
    pub(crate) fn narrow(&mut self, ranges: &KeyRangeSet) {
        self.wanted = self.wanted.intersect(ranges);
    }

    /// Frees what is held on the server. The next call resumes behind the last row.
    pub(crate) fn pause(&mut self) {
        self.scanner = None;
    }

    /// How often it has taken over work since this was last asked.
    pub(crate) fn take_handovers(&mut self) -> u64 {
        std::mem::take(&mut self.handovers)
    }

    /// The next rows, or `None` at the end. A block may be empty.
    pub(crate) async fn next(&mut self, remaining_rows: Option<usize>) -> Result<Option<RowBlock>> {
        let mut size = FetchSize {
            bytes: self.reply_bytes.min(self.limits.bytes),
            rows: self.limits.rows,
            remaining_rows,
        };
        let Some(ranges) = self.ranges_for_call(&mut size).await else {
            self.scanner = None;
            return Ok(None);
        };
        if ranges.is_empty() {
            self.finish_call(&mut RowBlock::default(), &ranges, 0);
            return Ok(Some(RowBlock::default()));
        }
        let Prober {
            source,
            spec,
            context,
        } = &self.prober;
        let mut scanner = (self.scanner.take())
            .filter(|scanner| *scanner.unread() == ranges)
            .unwrap_or_else(|| source.scan(spec.clone(), ranges.clone(), context.clone()));

        let (started, bytes_before) = (
            Instant::now(),
            context.counters.bytes.load(Ordering::Relaxed),
        );
        let block = scanner.next(size).await?;
        let bytes = (context.counters.bytes.load(Ordering::Relaxed) - bytes_before) as usize;
        let read = match block {
            Some(_) => ranges.without(scanner.unread()),
            None => ranges,
        };
        let mut block = block.unwrap_or_default();
        // A server closes a scanner that has reached its limit.
        if remaining_rows.is_none_or(|rows| block.len() < rows) {
            self.scanner = Some(scanner);
        }
        self.finish_call(&mut block, &read, bytes);
        self.resize_replies(bytes, started.elapsed());
        Ok(Some(block))
    }

    async fn ranges_for_call(&mut self, size: &mut FetchSize) -> Option<KeyRangeSet> {
        let Some(share) = &self.share else {
            return Some(self.wanted.clone()).filter(|wanted| !wanted.is_empty());
        };
        let mut unread = share.unread_within(&self.wanted);
        while unread.is_empty() {
            self.scanner = None;
            unread = self.take_over_work().await?;
        }
        if self.prober.spec.filter.is_some() {
            self.renew_claim(&unread).await;
        }
        let share = self.share.as_ref()?;
        if let Some(bytes_left) = share.bytes_left() {
            size.bytes = size
                .bytes
                .min(FIRST_REPLY_BYTES.max(bytes_left as usize / 2));
        }
        Some(share.begin_call(size.bytes, self.claim.as_ref().map(|claim| &claim.until)))
    }

    fn finish_call(&mut self, block: &mut RowBlock, read: &KeyRangeSet, bytes: usize) {
        match &self.share {
            Some(share) => share.end_call(block, read, bytes),
            None => self.wanted = self.wanted.without(read),
        }
    }

    /// Replies start small, so that the first rows come soon and little is read in vain.
    fn resize_replies(&mut self, bytes: usize, took: Duration) {
        self.reply_bytes = self.reply_bytes.saturating_mul(4).min(self.limits.bytes);
        if self.share.is_some() && bytes >= FIRST_REPLY_BYTES / 2 {
            let in_time = bytes as f64 * REBALANCING_CALL_TIME.div_duration_f64(took);
            // Partitions in step would all wait for the server, and then all for the link.
            let unequal = in_time.min(self.reply_bytes as f64) * (1.0 - 0.6 * fastrand::f64());
            self.reply_bytes = self
                .reply_bytes
                .min(FIRST_REPLY_BYTES.max(unequal as usize));
        }
    }

    /// The keys taken from a busy partition, or `None` once there is nothing to wait for.
    async fn take_over_work(&mut self) -> Option<KeyRangeSet> {
        let share = self.share.as_ref()?;
        let mut changes = share.changes();
        loop {
            changes.mark_unchanged();
            match share.find_work(FIRST_REPLY_BYTES.min(self.limits.bytes)) {
                Offer::Taken => break,
                Offer::Finished => return None,
                Offer::Wait => changes.changed().await.ok()?,
                Offer::Nothing => tokio::time::timeout(GRACE, changes.changed())
                    .await
                    .ok()?
                    .ok()?,
                Offer::Probe { partition, range } => {
                    // `wait_for` would take the state's lock inside the channel's, and senders
                    // take them in the other order.
                    let finished = async {
                        while share.is_busy(partition) && changes.changed().await.is_ok() {}
                    };
                    let answer = tokio::select! {
                        answer = self.probe(Question::LastKey, &range) => answer,
                        () = finished => Answer::NoRows,
                    };
                    self.probes_are_late |= answer == Answer::Unknown;
                    let last = match answer {
                        Answer::Key(key) => key,
                        Answer::NoRows => range.start().clone(),
                        _ => range.ceiling(),
                    };
                    share.report_last_key(partition, &range, last);
                }
            }
        }
        self.handovers += 1;
        self.reply_bytes = FIRST_REPLY_BYTES;
        self.claim = None;
        Some(share.unread_within(&self.wanted))
    }

    fn probe(&self, question: Question, range: &KeyRange) -> impl Future<Output = Answer> + use<> {
        let timeout = if self.probes_are_late {
            Duration::ZERO
        } else {
            PROBE_TIMEOUT
        };
        let (prober, range) = (self.prober.clone(), range.clone());
        async move { prober.ask(question, range, Instant::now() + timeout).await }
    }

    /// Claims the next piece once the last is read. Pieces grow while they are quick.
    async fn renew_claim(&mut self, unread: &KeyRangeSet) {
        let parts = match &self.claim {
            Some(claim) if !unread.below(&claim.until).is_empty() => return,
            Some(claim) if claim.made.elapsed() < QUICK_CLAIM => claim.parts.div_ceil(2),
            _ => CLAIM_PARTS,
        };
        let Some(hull) = unread.hull() else { return };
        let until = self.end_of_first_part(&hull, parts).await;
        // No key reaches this bound, so an open range can be claimed whole.
        let beyond_all_keys = || vec![0xFF; crate::key::MAX_KEY_LENGTH + 1].into();
        self.claim = Some(Claim {
            until: until
                .or_else(|| hull.stop().cloned())
                .unwrap_or_else(beyond_all_keys),
            made: Instant::now(),
            parts,
        });
    }

    async fn end_of_first_part(&mut self, range: &KeyRange, parts: u32) -> Option<Bytes> {
        if parts == 1 {
            return None;
        }
        if let starts @ [_, _, ..] = self.share.as_ref()?.ownership.region_starts_in(range) {
            return Some(starts[starts.len() / parts as usize].clone());
        }
        let (first, last) = tokio::join!(
            self.probe(Question::FirstKey, range),
            self.probe(Question::LastKey, range)
        );
        let (first, mut last) = (first.key()?, last.key()?);
        // A part whose rows huddle at its start may hold nearly all rows: look closer.
        loop {
            let end = interpolate(&first, &last, 1, parts).unwrap_or_else(|| successor(&first));
            let part = KeyRange::new(first.clone(), Some(end.clone()));
            match self.probe(Question::LastKey, &part).await.key() {
                Some(key) if key > first && distance(&first, &key, &end) > 0.9 => last = key,
                _ => return Some(end),
            }
        }
    }
}
