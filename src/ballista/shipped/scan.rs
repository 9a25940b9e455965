//! A scan that Ballista can divide among tasks.
//!
//! Ballista gives each task a leaf that it does not know whole, which would repeat every row. But
//! it does slice rows in memory. So this operator has a child with one row for each partition,
//! holding that split, and scans exactly the splits that its child holds.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use datafusion::common::config::{ConfigOptions, ExtensionOptions};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, SortOrderPushdownResult,
};
use datafusion_proto::bytes::Serializeable;
use serde::{Deserialize, Serialize};

use super::definition::{self, Definition};
use crate::split::{Split, SplitPlan};
use crate::table::{HBaseScanExec, HBaseSettings, HBaseTable};

/// The arguments of `TableProvider::scan`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) definition: Definition,
    projection: Option<Vec<usize>>,
    filters: Vec<Bytes>,
}

impl Request {
    pub(super) fn new(
        definition: Definition,
        projection: Option<Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Self> {
        Ok(Self {
            definition,
            projection,
            filters: filters.iter().map(Expr::to_bytes).collect::<Result<_>>()?,
        })
    }
}

/// The operator as it travels, without its splits.
#[derive(Serialize, Deserialize)]
pub(super) struct Encoded {
    pub(super) request: Request,
    settings: Vec<(String, String)>,
    limit: Option<usize>,
    /// For each column: its index, whether it descends, and whether NULLs come first.
    order: Vec<(usize, bool, bool)>,
}

#[derive(Debug)]
pub(super) struct ShippedScanExec {
    request: Arc<Request>,
    /// An [`HBaseScanExec`] of the splits in `splits`.
    scan: Arc<dyn ExecutionPlan>,
    splits: Arc<dyn ExecutionPlan>,
}

impl ShippedScanExec {
    pub(super) fn of(
        request: Arc<Request>,
        scan: Arc<dyn ExecutionPlan>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = as_scan(&scan)?;
        Ok(Arc::new(Self {
            request,
            scan: scan.with_splits(scan.splits().to_vec()),
            splits: as_rows(scan.splits())?,
        }))
    }

    fn over(
        request: Arc<Request>,
        scan: &Arc<dyn ExecutionPlan>,
        children: &[Arc<dyn ExecutionPlan>],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [splits] = children else {
            return internal_err!("a shipped HBase scan has one child");
        };
        Ok(Arc::new(Self {
            request,
            scan: as_scan(scan)?.with_splits(from_rows(splits)?),
            splits: splits.clone(),
        }))
    }

    pub(super) fn encoded(&self) -> Result<Encoded> {
        let scan = as_scan(&self.scan)?;
        let order = scan
            .order()
            .iter()
            .map(|sort| match sort.expr.downcast_ref::<Column>() {
                Some(column) => Ok((
                    column.index(),
                    sort.options.descending,
                    sort.options.nulls_first,
                )),
                None => internal_err!("an HBase scan is ordered by {sort}"),
            });
        let settings = scan.settings().entries().into_iter();
        Ok(Encoded {
            request: Request::clone(&self.request),
            settings: settings
                .filter_map(|entry| Some((entry.key, entry.value?)))
                .collect(),
            limit: scan.fetch(),
            order: order.collect::<Result<_>>()?,
        })
    }
}

impl Encoded {
    pub(super) fn decode(
        self,
        table: &HBaseTable,
        children: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut settings = HBaseSettings::default();
        for (key, value) in &self.settings {
            settings.set(key, value)?;
        }
        let filters = self.request.filters.iter();
        let filters = filters.map(|filter| Expr::from_bytes_with_ctx(filter, task));
        let read = table.planner.plan(
            self.request.projection.as_deref(),
            &filters.collect::<Result<Vec<_>>>()?,
            settings.pushdown,
        )?;
        let mut config = ConfigOptions::clone(task.session_config().options());
        config.extensions.insert(settings);
        let (schema, splits) = (read.schema(), SplitPlan::whole(read.ranges()));
        let mut scan: Arc<dyn ExecutionPlan> = Arc::new(HBaseScanExec::new(
            table.source.clone(),
            read,
            splits,
            None,
            &config,
        ));
        if !self.order.is_empty() {
            let order = self
                .order
                .iter()
                .filter_map(|&(index, descending, nulls_first)| {
                    let column = Column::new(schema.fields().get(index)?.name(), index);
                    let options = SortOptions::new(descending, nulls_first);
                    Some(PhysicalSortExpr::new(Arc::new(column), options))
                });
            scan = match scan.try_pushdown_sort(&Vec::from_iter(order))? {
                SortOrderPushdownResult::Exact { inner } => inner,
                _ => return internal_err!("an HBase scan cannot keep the order that it promised"),
            };
        }
        let scan = scan.with_fetch(self.limit).unwrap_or(scan);
        ShippedScanExec::over(self.request.into(), &scan, children)
    }
}

fn as_scan(plan: &Arc<dyn ExecutionPlan>) -> Result<&HBaseScanExec> {
    (plan.downcast_ref())
        .ok_or_else(|| internal_datafusion_err!("{} is no HBase scan", plan.name()))
}

fn as_rows(splits: &[Split]) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = Arc::new(Schema::new(vec![Field::new(
        "split",
        DataType::Binary,
        false,
    )]));
    let partitions = splits.iter().map(|split| {
        let mut bytes = Vec::new();
        definition::write(split, &mut bytes)?;
        let row = Arc::new(BinaryArray::from_vec(vec![&bytes]));
        Ok(vec![RecordBatch::try_new(schema.clone(), vec![row])?])
    });
    let partitions = partitions.collect::<Result<Vec<_>>>()?;
    Ok(MemorySourceConfig::try_new_exec(&partitions, schema, None)?)
}

fn from_rows(plan: &Arc<dyn ExecutionPlan>) -> Result<Vec<Split>> {
    let source = plan.downcast_ref::<DataSourceExec>();
    let Some(rows) = source.and_then(|s| s.data_source().downcast_ref::<MemorySourceConfig>())
    else {
        return internal_err!(
            "{} stands between an HBase scan and its splits",
            plan.name()
        );
    };
    let split = |batches: &Vec<RecordBatch>| {
        if let [batch] = &batches[..]
            && let ([column], 1) = (batch.columns(), batch.num_rows())
            && let Some(column) = column.as_binary_opt::<i32>()
        {
            return definition::read(column.value(0));
        }
        internal_err!("a partition of an HBase scan takes one split")
    };
    rows.partitions().iter().map(split).collect()
}

impl DisplayAs for ShippedScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.scan.fmt_as(format, f)
    }
}

impl ExecutionPlan for ShippedScanExec {
    fn name(&self) -> &str {
        self.scan.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.scan.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.splits]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Self::over(self.request.clone(), &self.scan, &children)
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.scan.execute(partition, task)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.scan.metrics()
    }

    fn statistics_from_inputs(
        &self,
        _splits: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.scan.statistics_from_inputs(&[], args)
    }

    fn fetch(&self) -> Option<usize> {
        self.scan.fetch()
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        Self::of(self.request.clone(), self.scan.with_fetch(limit)?).ok()
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> Result<SortOrderPushdownResult<Arc<dyn ExecutionPlan>>> {
        let pushed = self.scan.try_pushdown_sort(order)?;
        pushed.try_map(|scan| Self::of(self.request.clone(), scan))
    }
}
