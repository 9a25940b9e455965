//! Which partition owns which keys, while work moves from busy partitions to dry ones.
//!
//! A dry partition takes the far end of a busy one's unread keys, under the lock and without
//! asking. The busy one checks each reply against what it still owns before it emits a row, so a
//! row may be fetched twice, but is emitted once.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Split;
use crate::key::{KeyRange, KeyRangeSet, distance, interpolate};
use crate::source::RowBlock;

const FRACTIONS: u32 = 1 << 16;

/// One plan instance's state. The partitions' keys always add up to the plan's.
#[derive(Debug)]
pub(crate) struct Ownership {
    state: Mutex<State>,
    region_starts: Arc<[Bytes]>,
    changes: watch::Sender<()>,
}

#[derive(Debug)]
struct State {
    partitions: Vec<Partition>,
    /// Set once a partition runs again: it reads all it owns, so that must stay as it is.
    frozen: bool,
}

#[derive(Debug, Default)]
struct Partition {
    owned: KeyRangeSet,
    has_started: bool,
    has_share: bool,
    /// Empty unless the first execution is running.
    unread: KeyRangeSet,
    progress: Progress,
}

#[derive(Debug, Default)]
struct Progress {
    /// The bytes asked for by the call in flight.
    call: Option<usize>,
    /// The keys below this are promised to the open scanner, whose position is unknown.
    claimed_until: Option<Bytes>,
    pace: Option<Pace>,
    last_key: LastKey,
}

/// The latest reply: `bytes` lay between two keys.
#[derive(Debug)]
struct Pace {
    from: Bytes,
    to: Bytes,
    bytes: usize,
}

#[derive(Debug, Default)]
enum LastKey {
    #[default]
    Unknown,
    BeingProbed,
    Known(Bytes),
}

/// What a dry partition should do next.
#[derive(Debug)]
pub(super) enum Offer {
    /// It has new unread keys.
    Taken,
    /// Find the last real key of a partition's unread range, and report it.
    Probe {
        partition: usize,
        range: KeyRange,
    },
    /// A call is in flight, and its reply may show more work.
    Wait,
    /// Nothing at this moment.
    Nothing,
    Finished,
}

impl Ownership {
    pub(crate) fn new(splits: &[Split], region_starts: Arc<[Bytes]>) -> Self {
        let partitions = splits.iter().map(|split| Partition {
            owned: split.ranges.clone(),
            ..Partition::default()
        });
        Self {
            state: Mutex::new(State {
                partitions: partitions.collect(),
                frozen: false,
            }),
            region_starts,
            changes: watch::Sender::new(()),
        }
    }

    /// The keys that `partition` owns, and its part in rebalancing if this is its first execution.
    pub(super) fn start(self: &Arc<Self>, partition: usize) -> (KeyRangeSet, Option<Share>) {
        let mut state = self.state.lock();
        let is_repeat = std::mem::replace(&mut state.partitions[partition].has_started, true);
        state.frozen |= is_repeat;
        let owned = state.partitions[partition].owned.clone();
        if state.frozen {
            return (owned, None);
        }
        state.partitions[partition].unread = owned.clone();
        (owned, Some(self.share(&mut state, partition)))
    }

    /// A share that starts dry. What it takes belongs to no partition, so none can run again.
    pub(super) fn add_helper(self: &Arc<Self>) -> Share {
        let mut state = self.state.lock();
        let has_left = |member: &Partition| member.has_started && !member.has_share;
        let place = state
            .partitions
            .iter()
            .position(has_left)
            .unwrap_or_else(|| {
                state.partitions.push(Partition::default());
                state.partitions.len() - 1
            });
        state.partitions[place] = Partition {
            has_started: true,
            ..Partition::default()
        };
        self.share(&mut state, place)
    }

    fn share(self: &Arc<Self>, state: &mut State, partition: usize) -> Share {
        state.partitions[partition].has_share = true;
        Share {
            ownership: self.clone(),
            partition,
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.state.lock().is_finished()
    }

    /// The region starts strictly inside `range`.
    pub(super) fn region_starts_in(&self, range: &KeyRange) -> &[Bytes] {
        let starts = &self.region_starts;
        let above = &starts[starts.partition_point(|key| key <= range.start())..];
        &above[..above.partition_point(|key| !range.is_below(key))]
    }

    /// Where to cut a busy partition, with a guess at the bytes that it has left.
    fn best_cut(&self, busy: &Partition, least_bytes: usize) -> Option<(f64, Bytes)> {
        let open = busy.unclaimed()?;
        if let starts @ [_, _, ..] = self.region_starts_in(&open) {
            let whole_regions = f64::from(u32::MAX) * starts.len() as f64;
            return Some((whole_regions, starts[starts.len() / 2].clone()));
        }
        let LastKey::Known(last) = &busy.progress.last_key else {
            return None;
        };
        if busy.progress.claimed_until.is_some() {
            let middle = interpolate(open.start(), last, 1, 2)?;
            return Some((
                distance(busy.owned.hull()?.start(), open.start(), last),
                middle,
            ));
        }
        let bytes_left = busy.progress.bytes_left()?;
        let in_flight = busy.progress.call.unwrap_or(0) as f64;
        if bytes_left < in_flight + least_bytes as f64 {
            return None;
        }
        let kept = (bytes_left + in_flight) / 2.0 / bytes_left;
        let part = (kept * f64::from(FRACTIONS)) as u32;
        Some((
            bytes_left,
            interpolate(open.start(), last, part, FRACTIONS)?,
        ))
    }
}

impl State {
    /// Whether no work will ever be on offer again.
    fn is_finished(&self) -> bool {
        let is_dry = |partition: &Partition| partition.has_started && partition.unread.is_empty();
        self.frozen || self.partitions.iter().all(is_dry)
    }
}

impl Partition {
    /// The range that others may take from.
    fn unclaimed(&self) -> Option<KeyRange> {
        match &self.progress.claimed_until {
            Some(claimed) => self.unread.starting_at(claimed).hull(),
            None => self.unread.hull(),
        }
    }
}

impl Progress {
    fn bytes_left(&self) -> Option<f64> {
        let (Some(pace), LastKey::Known(last)) = (&self.pace, &self.last_key) else {
            return None;
        };
        if *last <= pace.to {
            return Some(0.0);
        }
        let left = distance(&pace.from, &pace.to, last);
        Some(pace.bytes as f64 * left / (1.0 - left).max(1e-6))
    }
}

/// A running partition's handle. Once it is dropped, nothing more is taken from that partition.
#[derive(Debug)]
pub(super) struct Share {
    pub(super) ownership: Arc<Ownership>,
    partition: usize,
}

impl Share {
    fn update<T>(&self, change: impl FnOnce(&mut Partition) -> T) -> T {
        let result = change(&mut self.ownership.state.lock().partitions[self.partition]);
        self.ownership.changes.send_replace(());
        result
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.ownership.changes.subscribe()
    }

    /// What is left after others took their part, and after dropping the keys outside `wanted`.
    pub(super) fn unread_within(&self, wanted: &KeyRangeSet) -> KeyRangeSet {
        let mut state = self.ownership.state.lock();
        let own = &mut state.partitions[self.partition];
        own.unread = own.unread.intersect(wanted);
        own.unread.clone()
    }

    pub(super) fn bytes_left(&self) -> Option<f64> {
        self.ownership.state.lock().partitions[self.partition]
            .progress
            .bytes_left()
    }

    /// Announces a call, and returns the keys that it may read.
    pub(super) fn begin_call(&self, bytes: usize, claimed_until: Option<&Bytes>) -> KeyRangeSet {
        self.update(|own| {
            own.progress.call = Some(bytes);
            own.progress.claimed_until = claimed_until.cloned();
            claimed_until.map_or_else(|| own.unread.clone(), |stop| own.unread.below(stop))
        })
    }

    /// Drops the rows that were taken away during the call, and marks `read` as done.
    pub(super) fn end_call(&self, block: &mut RowBlock, read: &KeyRangeSet, bytes: usize) {
        self.update(|own| {
            // Only a far end is ever taken, so the rows that are still ours come first.
            let hull = own.unread.hull();
            let is_ours = |key: &[u8]| hull.as_ref().is_some_and(|hull| !hull.is_below(key));
            if !block.last_key().is_some_and(is_ours) {
                block.truncate(block.keys().take_while(|key| is_ours(key)).count());
            }
            own.unread = own.unread.without(read);
            own.progress.call = None;
            if let Some(last) = block.last_key() {
                let previous = own.progress.pace.take().filter(|_| block.len() == 1);
                own.progress.pace = Some(Pace {
                    from: previous.map_or_else(|| Bytes::copy_from_slice(block.key(0)), |p| p.to),
                    to: Bytes::copy_from_slice(last),
                    bytes,
                });
            }
        });
    }

    /// Takes work from the partition that has the most left, if that is at least `least_bytes`.
    pub(super) fn find_work(&self, least_bytes: usize) -> Offer {
        let ownership = &self.ownership;
        let mut state = ownership.state.lock();
        if state.is_finished() {
            return Offer::Finished;
        }
        let partitions = &mut state.partitions;
        let cuts = (partitions.iter().enumerate())
            .filter_map(|(index, busy)| Some((index, ownership.best_cut(busy, least_bytes)?)));
        let best = cuts.max_by(|(_, (a, _)), (_, (b, _))| a.total_cmp(b));
        // Small work waits until it is known that no large work hides behind an unknown end.
        for (partition, busy) in partitions.iter_mut().enumerate() {
            let is_located = busy.progress.pace.is_some() || busy.progress.claimed_until.is_some();
            if let (true, LastKey::Unknown, Some(range)) =
                (is_located, &busy.progress.last_key, busy.unclaimed())
                && ownership.region_starts_in(&range).len() < 2
            {
                busy.progress.last_key = LastKey::BeingProbed;
                return Offer::Probe { partition, range };
            }
        }
        let Some((index, (_, key))) = best else {
            let is_in_call = |busy: &Partition| busy.progress.call.is_some();
            return if partitions.iter().any(is_in_call) {
                Offer::Wait
            } else {
                Offer::Nothing
            };
        };
        let busy = &mut partitions[index];
        let taken = busy.unread.starting_at(&key);
        busy.unread = busy.unread.below(&key);
        busy.owned = busy.owned.without(&taken);
        let last_key = match std::mem::take(&mut busy.progress.last_key) {
            LastKey::BeingProbed => LastKey::Unknown,
            last_key => last_key,
        };
        let own = &mut partitions[self.partition];
        own.owned = own.owned.union(&taken);
        own.unread = taken;
        own.progress = Progress {
            last_key,
            ..Progress::default()
        };
        ownership.changes.send_replace(());
        Offer::Taken
    }

    /// Reports the answer to an [`Offer::Probe`].
    pub(super) fn report_last_key(&self, partition: usize, probed: &KeyRange, last: Bytes) {
        let mut state = self.ownership.state.lock();
        let busy = &mut state.partitions[partition];
        let is_current = busy
            .unread
            .hull()
            .is_some_and(|hull| hull.stop() == probed.stop());
        if matches!(busy.progress.last_key, LastKey::BeingProbed) {
            busy.progress.last_key = if is_current {
                LastKey::Known(last)
            } else {
                LastKey::Unknown
            };
        }
        self.ownership.changes.send_replace(());
    }

    /// Whether `partition` still has keys to read.
    pub(super) fn is_busy(&self, partition: usize) -> bool {
        !self.ownership.state.lock().partitions[partition]
            .unread
            .is_empty()
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.update(|own| {
            own.has_share = false;
            own.unread = KeyRangeSet::empty();
            own.progress = Progress::default();
        });
    }
}
