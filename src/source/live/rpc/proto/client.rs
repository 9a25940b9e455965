//! Reading and writing rows.

use bytes::Bytes;

use super::RegionSpecifier;

methods! {
    ClientService "Scan": ScanRequest => ScanResponse,
    ClientService "Multi": MultiRequest => MultiResponse,
}

messages! {
    Column {
        1 family: Bytes [bytes = "bytes", required],
        2 qualifiers: Vec<Bytes> [bytes = "bytes", repeated],
    }
    TimeRange {
        1 from: u64 [uint64, required],
        2 to: u64 [uint64, required],
    }
    Scan {
        1 columns: Vec<Column> [message, repeated],
        3 start_row: Bytes [bytes = "bytes", required],
        4 stop_row: Bytes [bytes = "bytes", required],
        5 filter: Option<Serialized> [message, optional],
        6 time_range: Option<TimeRange> [message, optional],
        7 max_versions: u32 [uint32, required],
        8 cache_blocks: bool [bool, required],
        10 max_result_size: u64 [uint64, required],
        15 reversed: bool [bool, required],
        21 include_start_row: bool [bool, required],
        22 include_stop_row: bool [bool, required],
        23 read_type: i32 [int32, required],
        24 need_cursor_result: bool [bool, required],
    }
    ScanRequest {
        1 region: Option<RegionSpecifier> [message, optional],
        2 scan: Option<Scan> [message, optional],
        3 scanner_id: Option<u64> [uint64, optional],
        4 number_of_rows: u32 [uint32, required],
        5 close_scanner: bool [bool, required],
        6 next_call_seq: Option<u64> [uint64, optional],
        7 client_handles_partials: bool [bool, required],
        8 client_handles_heartbeats: bool [bool, required],
        11 limit_of_rows: Option<u32> [uint32, optional],
    }
    ScanResponse {
        1 cells_per_result: Vec<u32> [uint32, repeated],
        2 scanner_id: Option<u64> [uint64, optional],
        3 more_results: Option<bool> [bool, optional],
        7 partial_flag_per_result: Vec<bool> [bool, repeated],
        8 more_results_in_region: Option<bool> [bool, optional],
        9 heartbeat: bool [bool, required],
        12 cursor: Option<ScanPosition> [message, optional],
    }
    ScanPosition {
        1 row: Bytes [bytes = "bytes", required],
    }
    Get {
        1 row: Bytes [bytes = "bytes", required],
        2 columns: Vec<Column> [message, repeated],
        4 filter: Option<Serialized> [message, optional],
        5 time_range: Option<TimeRange> [message, optional],
        6 max_versions: u32 [uint32, required],
        7 cache_blocks: bool [bool, required],
    }
    Mutation {
        1 row: Bytes [bytes = "bytes", required],
        2 kind: i32 [int32, required],
        6 durability: i32 [int32, required],
        8 cell_count: u32 [uint32, required],
    }
    MultiRequest {
        1 regions: Vec<RegionAction> [message, repeated],
    }
    RegionAction {
        1 region: RegionSpecifier [message, required],
        3 actions: Vec<Action> [message, repeated],
    }
    Action {
        1 index: u32 [uint32, required],
        2 mutation: Option<Mutation> [message, optional],
        3 get: Option<Get> [message, optional],
    }
    MultiResponse {
        1 regions: Vec<RegionActionResult> [message, repeated],
    }
    RegionActionResult {
        1 actions: Vec<ActionResult> [message, repeated],
        2 exception: Option<ActionException> [message, optional],
    }
    ActionResult {
        1 index: u32 [uint32, required],
        2 result: Option<RowResult> [message, optional],
        3 exception: Option<ActionException> [message, optional],
    }
    RowResult {
        2 cell_count: u32 [uint32, required],
    }
    ActionException {
        1 class: String [string, required],
        2 stack_trace: Bytes [bytes = "bytes", required],
    }
}

// Filters. `Serialized` is a filter or a comparator, under the name of its Java class.
messages! {
    Serialized {
        1 class: String [string, required],
        2 message: Bytes [bytes = "bytes", required],
    }
    Comparator {
        1 comparable: Comparable [message, required],
    }
    Comparable {
        1 value: Bytes [bytes = "bytes", required],
    }
    RegexComparator {
        1 pattern: String [string, required],
        2 flags: i32 [int32, required],
        3 charset: String [string, required],
    }
    NameFilter {
        1 compare: CompareFilter [message, required],
    }
    CompareFilter {
        1 op: i32 [int32, required],
        2 comparator: Serialized [message, required],
    }
    ColumnRangeFilter {
        3 end: Bytes [bytes = "bytes", required],
    }
    KeyOnlyFilter {
        1 length_as_value: bool [bool, required],
    }
    FilterList {
        1 operator: i32 [int32, required],
        2 filters: Vec<Serialized> [message, repeated],
    }
    SingleColumnValueFilter {
        1 family: Bytes [bytes = "bytes", required],
        2 qualifier: Bytes [bytes = "bytes", required],
        3 op: i32 [int32, required],
        4 comparator: Serialized [message, required],
        5 filter_if_missing: bool [bool, required],
        6 latest_version_only: bool [bool, required],
    }
    MultiRowRangeFilter {
        1 ranges: Vec<RowRange> [message, repeated],
    }
    RowRange {
        1 start_row: Bytes [bytes = "bytes", required],
        2 include_start_row: bool [bool, required],
        3 stop_row: Bytes [bytes = "bytes", required],
        4 include_stop_row: bool [bool, required],
    }
}
