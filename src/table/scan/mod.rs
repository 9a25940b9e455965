//! The scan operator: one DataFusion partition for each split.

mod dynamic_filters;
mod explain;
mod fetch;
mod memory;
mod partition;
mod report;
mod sharing;
#[cfg(feature = "ballista")]
mod shipping;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, SchedulingType, apply_expression_roots,
};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ExecutionPlan, Partitioning, PlanProperties, SortOrderPushdownResult,
};
use tokio::sync::Semaphore;

pub(super) use dynamic_filters::AdmitDynamicFilters;
pub use report::PartitionReport;
use report::PartitionStats;
use sharing::Sharing;

use super::HBaseSettings;
use crate::pushdown::ReadPlan;
use crate::source::{ScanSpec, Source};
use crate::split::SplitPlan;

/// One partition reads this many rows sooner than several can be planned.
pub(super) const SMALL_LIMIT: usize = 10_000;
const MIN_OPEN_SCANNERS: usize = 32;
/// Turns sizes into the row counts that order joins.
const GUESSED_ROW_BYTES: u64 = 100;

/// What is to be scanned, and how.
#[derive(Debug, Clone)]
struct Scan {
    source: Arc<dyn Source>,
    read: Arc<ReadPlan>,
    spec: Arc<ScanSpec>,
    splits: Arc<SplitPlan>,
    /// Whether each partition must give exactly its split's rows, as another process may redo it.
    is_shipped: bool,
    settings: HBaseSettings,
    max_open_scanners: usize,
    /// For each partition.
    limit: Option<usize>,
    /// The order promised for each partition; empty if none.
    order: Vec<PhysicalSortExpr>,
    /// Unused until [`AdmitDynamicFilters`] moves the sound ones to `dynamic_filters`.
    offered_filters: Vec<Arc<dyn PhysicalExpr>>,
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    discard_cells: bool,
}

/// What the partitions of one plan instance share while they run.
#[derive(Debug)]
struct Run {
    scan: Scan,
    sharing: Sharing,
    scanner_slots: Semaphore,
    stats: Vec<PartitionStats>,
}

/// Scans an [`HBaseTable`](super::HBaseTable), with one partition for each split.
#[derive(Debug)]
pub struct HBaseScanExec {
    run: Arc<Run>,
    properties: Arc<PlanProperties>,
}

impl Scan {
    fn into_exec(self) -> HBaseScanExec {
        let partitions = self.splits.splits.len();
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(self.read.schema(), [self.order.clone()]),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let run = Run {
            sharing: Sharing::of(&self),
            scanner_slots: Semaphore::new(self.max_open_scanners),
            stats: (0..partitions).map(|_| PartitionStats::default()).collect(),
            scan: self,
        };
        HBaseScanExec {
            run: run.into(),
            properties: properties
                .with_scheduling_type(SchedulingType::Cooperative)
                .into(),
        }
    }

    /// Whether a scan in this direction gives `wanted`.
    fn gives_order(&self, wanted: &[PhysicalSortExpr], reverse: bool) -> bool {
        let ascending = self.read.key_order();
        let agree = |(wanted, key): (&PhysicalSortExpr, &PhysicalSortExpr)| {
            let given = if reverse { !key.options } else { key.options };
            let is_nullable = key.expr.nullable(&self.read.schema()).unwrap_or(true);
            wanted.expr.eq(&key.expr)
                && wanted.options.descending == given.descending
                && (wanted.options.nulls_first == given.nulls_first || !is_nullable)
        };
        (!reverse || self.source.capabilities().reverse_scans)
            && (1..=ascending.len()).contains(&wanted.len())
            && wanted.iter().zip(&ascending).all(agree)
    }

    fn guessed_bytes(&self) -> u64 {
        let ranges = self.read.ranges();
        let most_rows = (self
            .limit
            .map(|rows| rows.saturating_mul(self.splits.splits.len())))
        .or(ranges.is_points().then_some(ranges.ranges().len()));
        let most_bytes = most_rows.map(|rows| GUESSED_ROW_BYTES.saturating_mul(rows as u64));
        self.splits
            .guessed_bytes
            .min(most_bytes.unwrap_or(u64::MAX))
    }
}

impl HBaseScanExec {
    pub(crate) fn new(
        source: Arc<dyn Source>,
        read: ReadPlan,
        splits: SplitPlan,
        limit: Option<usize>,
        config: &ConfigOptions,
    ) -> Self {
        let scan = Scan {
            source,
            spec: read.spec().clone().into(),
            read: read.into(),
            splits: splits.into(),
            is_shipped: false,
            settings: HBaseSettings::of(config),
            max_open_scanners: MIN_OPEN_SCANNERS.max(2 * config.execution.target_partitions),
            limit,
            order: Vec::new(),
            offered_filters: Vec::new(),
            dynamic_filters: Vec::new(),
            discard_cells: false,
        };
        scan.into_exec()
    }

    /// Every HBase scan in `plan`.
    pub fn find_in(plan: &Arc<dyn ExecutionPlan>) -> Vec<&Self> {
        let below = plan.children().into_iter().flat_map(Self::find_in);
        plan.downcast_ref().into_iter().chain(below).collect()
    }

    pub(super) fn source(&self) -> &(dyn Source + 'static) {
        self.run.scan.source.as_ref()
    }

    /// What each partition has done so far.
    pub fn partition_reports(&self) -> Vec<PartitionReport> {
        self.run.stats.iter().map(PartitionStats::report).collect()
    }

    /// The stored size of what is scanned, if every split has an estimate.
    pub fn estimated_bytes(&self) -> Option<u64> {
        self.run
            .scan
            .splits
            .splits
            .iter()
            .map(|split| split.bytes)
            .sum()
    }

    /// The same requests with their cells discarded, yielding no batches: a benchmark's ceiling.
    #[doc(hidden)]
    pub fn discarding_cells(&self) -> Arc<dyn ExecutionPlan> {
        self.changed(|scan| scan.discard_cells = true)
    }

    fn changed(&self, change: impl FnOnce(&mut Scan)) -> Arc<dyn ExecutionPlan> {
        let mut scan = self.run.scan.clone();
        change(&mut scan);
        Arc::new(scan.into_exec())
    }
}

impl ExecutionPlan for HBaseScanExec {
    fn name(&self) -> &str {
        "HBaseScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let scan = &self.run.scan;
        apply_expression_roots(
            scan.offered_filters.iter().chain(&scan.dynamic_filters),
            visit,
        )
    }

    /// The dynamic filters hold the last run's values, and nothing renews them.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.changed(|scan| scan.dynamic_filters.clear()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if partition >= self.run.stats.len() {
            return internal_err!("HBaseScanExec has no partition {partition}");
        }
        let batches = partition::batches(self.run.clone(), partition, &context);
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        ))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(report::metrics(&self.run.stats))
    }

    fn statistics_from_inputs(
        &self,
        _inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let shares = args.partition().map_or(1, |_| self.run.stats.len());
        let bytes = self.run.scan.guessed_bytes() / shares as u64;
        let statistics = Statistics::new_unknown(&self.schema())
            .with_num_rows(Precision::Inexact((bytes / GUESSED_ROW_BYTES + 1) as usize))
            .with_total_byte_size(Precision::Inexact(bytes as usize + 1));
        Ok(statistics.into())
    }

    fn fetch(&self) -> Option<usize> {
        self.run.scan.limit
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        Some(self.changed(|scan| {
            scan.limit = scan.limit.into_iter().chain(limit).min();
            if scan.limit.is_some() {
                // Skipping keys would change which rows are the first.
                scan.offered_filters.clear();
                scan.dynamic_filters.clear();
            }
            if !scan.order.is_empty() && scan.limit.is_some_and(|rows| rows <= SMALL_LIMIT) {
                scan.splits = scan.splits.joined(1).into();
            }
        }))
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<Arc<dyn ExecutionPlan>>> {
        let scan = &self.run.scan;
        let direction = [false, true]
            .into_iter()
            .find(|r| scan.gives_order(order, *r));
        // Under a limit, another direction would mean other rows.
        let is_allowed = |reverse: &bool| {
            *reverse == scan.spec.reverse || (scan.limit.is_none() && scan.order.is_empty())
        };
        let Some(reverse) = direction.filter(is_allowed) else {
            return Ok(SortOrderPushdownResult::Unsupported);
        };
        let inner = self.changed(|scan| {
            scan.order = order.to_vec();
            Arc::make_mut(&mut scan.spec).reverse = reverse;
            // A merge keeps every partition open.
            scan.splits = scan.splits.joined(scan.max_open_scanners).into();
        });
        Ok(SortOrderPushdownResult::Exact { inner })
    }

    fn handle_child_pushdown_result(
        &self,
        _phase: FilterPushdownPhase,
        result: ChildPushdownResult,
        _config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let filters = result
            .parent_filters
            .iter()
            .map(|parent| parent.filter.clone());
        let dynamic: Vec<_> = filters
            .filter(|filter| filter.is::<DynamicFilterPhysicalExpr>())
            .collect();
        // They only narrow the keys, so whoever offered them must still apply them.
        let outcome = FilterPushdownPropagation::all_unsupported(result);
        let scan = &self.run.scan;
        if dynamic.is_empty() || scan.limit.is_some() || !scan.settings.pushdown {
            return Ok(outcome);
        }
        Ok(outcome.with_updated_node(self.changed(|scan| scan.offered_filters.extend(dynamic))))
    }
}
