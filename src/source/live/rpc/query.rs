//! Writes a [`ServerScan`] as the protocol's scans, gets and filters.

use bytes::Bytes;
use prost::Message;

use super::proto::{self, Serialized};
use crate::key::KeyRange;
use crate::source::CompareOp;
use crate::source::live::request::{MOB_REFERENCE, ServerFilter, ServerScan};

const MUST_PASS_ALL: i32 = 1;
const MUST_PASS_ONE: i32 = 2;

/// A get of no row in particular.
pub(super) fn get(scan: &ServerScan, bulk: bool) -> proto::Get {
    let columns = scan.columns.iter().map(|columns| proto::Column {
        family: columns.family.clone(),
        qualifiers: columns.qualifiers.clone(),
    });
    let from = scan.spec.time_range.start.max(0);
    proto::Get {
        row: Bytes::new(),
        columns: columns.collect(),
        filter: scan.filter.as_ref().map(filter),
        time_range: Some(proto::TimeRange {
            from: from as u64,
            to: scan.spec.time_range.end.max(from) as u64,
        }),
        max_versions: scan.spec.max_versions.min(i32::MAX as u32),
        cache_blocks: !bulk,
    }
}

/// A scan of `hull` that skips what lies between `ranges`, if there are several.
pub(super) fn scan(
    scan: &ServerScan,
    hull: &KeyRange,
    ranges: &[KeyRange],
    bulk: bool,
) -> proto::Scan {
    const STREAM: i32 = 1;
    const POSITIONAL_READS: i32 = 2;
    let get = get(scan, bulk);
    let reversed = scan.spec.reverse;
    let (low, high) = (hull.start().clone(), stop_row(hull));
    let (start_row, stop_row) = if reversed { (high, low) } else { (low, high) };
    let mut filters = Vec::from_iter((ranges.len() > 1).then(|| range_filter(ranges)));
    filters.extend(get.filter);
    proto::Scan {
        columns: get.columns,
        include_start_row: !reversed || start_row.is_empty(),
        include_stop_row: reversed,
        start_row,
        stop_row,
        filter: match filters.len() {
            0 | 1 => filters.pop(),
            _ => Some(list(MUST_PASS_ALL, filters)),
        },
        time_range: get.time_range,
        max_versions: get.max_versions,
        cache_blocks: get.cache_blocks,
        max_result_size: 0,
        reversed,
        read_type: if bulk { STREAM } else { POSITIONAL_READS },
        // The position is the last cell that any one family looked at. Another family may be
        // behind it, and a reverse scan looks forward too.
        need_cursor_result: scan.columns.len() == 1 && !reversed,
    }
}

fn stop_row(range: &KeyRange) -> Bytes {
    range.stop().cloned().unwrap_or_default()
}

fn serialized(class: &str, message: impl Message) -> Serialized {
    Serialized {
        class: format!("org.apache.hadoop.hbase.filter.{class}"),
        message: message.encode_to_vec().into(),
    }
}

fn filter(server_filter: &ServerFilter) -> Serialized {
    let name_filter = |class, name, prefix| {
        let compare = proto::CompareFilter {
            op: op_code(CompareOp::Equal),
            comparator: comparator(name, prefix),
        };
        serialized(class, proto::NameFilter { compare })
    };
    match server_filter {
        ServerFilter::FirstKeyOnly => serialized("FirstKeyOnlyFilter", proto::Empty {}),
        ServerFilter::KeyOnly => serialized("KeyOnlyFilter", proto::KeyOnlyFilter::default()),
        ServerFilter::Family(name) => name_filter("FamilyFilter", name, false),
        ServerFilter::Qualifier { name, prefix } => name_filter("QualifierFilter", name, *prefix),
        ServerFilter::ColumnsBelow(end) => serialized(
            "ColumnRangeFilter",
            proto::ColumnRangeFilter { end: end.clone() },
        ),
        ServerFilter::SingleColumnValue(comparison) => serialized(
            "SingleColumnValueFilter",
            proto::SingleColumnValueFilter {
                family: comparison.family.clone(),
                qualifier: comparison.qualifier.clone(),
                op: op_code(comparison.op),
                comparator: comparator(&comparison.value, comparison.prefix),
                filter_if_missing: !comparison.keep_missing,
                latest_version_only: true,
            },
        ),
        ServerFilter::MobReference { family, qualifier } => serialized(
            "SingleColumnValueFilter",
            proto::SingleColumnValueFilter {
                family: family.clone(),
                qualifier: qualifier.clone(),
                op: op_code(CompareOp::Equal),
                comparator: regex(MOB_REFERENCE),
                filter_if_missing: true,
                latest_version_only: true,
            },
        ),
        ServerFilter::All(filters) => list(MUST_PASS_ALL, filters.iter().map(filter).collect()),
        ServerFilter::Any(filters) => list(MUST_PASS_ONE, filters.iter().map(filter).collect()),
    }
}

fn list(operator: i32, filters: Vec<Serialized>) -> Serialized {
    serialized("FilterList", proto::FilterList { operator, filters })
}

fn range_filter(ranges: &[KeyRange]) -> Serialized {
    let ranges = Vec::from_iter(ranges.iter().map(|range| proto::RowRange {
        start_row: range.start().clone(),
        include_start_row: true,
        stop_row: stop_row(range),
        include_stop_row: false,
    }));
    serialized("MultiRowRangeFilter", proto::MultiRowRangeFilter { ranges })
}

fn comparator(value: &Bytes, prefix: bool) -> Serialized {
    let class = match prefix {
        true => "BinaryPrefixComparator",
        false => "BinaryComparator",
    };
    let comparable = proto::Comparable {
        value: value.clone(),
    };
    serialized(class, proto::Comparator { comparable })
}

fn regex(pattern: &str) -> Serialized {
    const DOT_MATCHES_ALL: i32 = 32;
    let comparator = proto::RegexComparator {
        pattern: pattern.into(),
        flags: DOT_MATCHES_ALL,
        charset: "ISO-8859-1".into(),
    };
    serialized("RegexStringComparator", comparator)
}

fn op_code(op: CompareOp) -> i32 {
    match op {
        CompareOp::Less => 0,
        CompareOp::Equal => 2,
        CompareOp::GreaterOrEqual => 4,
    }
}
