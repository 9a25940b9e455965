//! The operator behind INSERT: each partition of its input encodes and writes its own rows.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use arrow::array::{RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::runtime::JoinSet;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, EvaluationType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
    execute_stream_partitioned,
};
use futures::{StreamExt, TryStreamExt};

use super::insert_staging::stage;
use super::scan::HBaseScanExec;
use crate::error::Error;
use crate::mapping::Mapping;
use crate::source::live::LiveSource;
use crate::source::{CallLimits, ScanContext, Source};

pub(super) fn check_may_write(read_only: bool) -> crate::Result<()> {
    if read_only {
        return Err(Error::unsupported(
            "this session is read-only, by hbase.read_only or --read-only",
        ));
    }
    Ok(())
}

pub(super) fn writable(source: &dyn Source, read_only: bool) -> crate::Result<&LiveSource> {
    check_may_write(read_only)?;
    source.as_live().ok_or_else(|| {
        Error::unsupported(format!(
            "'{}' is read from a snapshot, which cannot be written; define it on its cluster",
            source.table()
        ))
    })
}

/// DataFusion 55 can drop a part of the WHERE clause before a table sees DELETE or UPDATE.
pub(super) fn refuse<T>(statement: &str, instead: &str) -> Result<T> {
    let message = format!("{statement} is not supported on HBase tables; {instead}");
    Err(Error::unsupported(message).into())
}

#[derive(Debug, Clone)]
pub(super) struct HBaseInsertExec {
    input: Arc<dyn ExecutionPlan>,
    target: LiveSource,
    mapping: Arc<Mapping>,
    limits: CallLimits,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// What the partitions of one execution share.
struct Writer {
    plan: HBaseInsertExec,
    context: ScanContext,
    acknowledged: AtomicU64,
    failed: AtomicBool,
    failure: tokio::sync::Notify,
}

impl HBaseInsertExec {
    pub(super) fn new(
        input: Arc<dyn ExecutionPlan>,
        target: LiveSource,
        mapping: Arc<Mapping>,
        limits: CallLimits,
    ) -> Self {
        let schema = Schema::new(vec![Field::new("count", DataType::UInt64, false)]);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self {
            input,
            target,
            mapping,
            limits,
            properties: Arc::new(properties.with_evaluation_type(EvaluationType::Eager)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// One of our scans that came through the FFI, whose table is hidden, counts as the target.
    fn reads_target(&self) -> Result<bool> {
        self.input.exists(|plan| {
            #[cfg(feature = "ballista")]
            if let Some(query) = plan.downcast_ref::<crate::ballista::ClusterQueryExec>() {
                return query.reads_live(&self.target.table);
            }
            Ok(match plan.downcast_ref::<HBaseScanExec>() {
                Some(scan) => scan.source().may_be_live(&self.target.table),
                None => plan.name() == HBaseScanExec::static_name(),
            })
        })
    }

    async fn run(self, task: Arc<TaskContext>) -> Result<RecordBatch> {
        let inputs = execute_stream_partitioned(self.input.clone(), task.clone())?;
        #[cfg(feature = "ffi")]
        if (self.input).is::<datafusion_ffi::execution_plan::ForeignExecutionPlan>() {
            return super::insert_relay::relayed(inputs, |inputs| self.write(inputs, task)).await;
        }
        self.write(inputs, task).await
    }

    async fn write(
        self,
        mut inputs: Vec<SendableRecordBatchStream>,
        task: Arc<TaskContext>,
    ) -> Result<RecordBatch> {
        if self.reads_target()? {
            inputs = stage(inputs, &task, &self.metrics).await?;
        }
        let writer = Arc::new(Writer {
            context: ScanContext {
                limits: self.limits,
                bulk: true,
                ..ScanContext::default()
            },
            plan: self,
            acknowledged: AtomicU64::new(0),
            failed: AtomicBool::new(false),
            failure: tokio::sync::Notify::new(),
        });
        let mut partitions = JoinSet::new();
        for input in inputs {
            partitions.spawn(writer.clone().write(input));
        }
        // After a failure the others finish the batch in hand, so that the count is final.
        let mut first_error = None;
        while let Some(outcome) = partitions.join_next().await {
            let outcome = outcome.map_err(|panic| DataFusionError::ExecutionJoin(Box::new(panic)));
            if let Err(error) = outcome.flatten() {
                first_error.get_or_insert(error);
                writer.failed.store(true, Ordering::SeqCst);
                writer.failure.notify_waiters();
            }
        }
        writer.report(first_error)
    }
}

impl Writer {
    async fn write(self: Arc<Self>, input: SendableRecordBatchStream) -> Result<()> {
        let failure = self.failure.notified();
        if self.failed.load(Ordering::SeqCst) {
            return Ok(());
        }
        let encoded =
            (input.take_until(failure)).map(|batch| Ok(self.plan.mapping.encode(&batch?)?));
        let mut encoded = std::pin::pin!(encoded);
        let mut next: Result<_> = encoded.try_next().await;
        while let Some(rows) = next? {
            // One write at a time keeps the rows' order; the next batch is encoded meanwhile.
            let mut written = std::pin::pin!(self.plan.target.write(
                rows,
                &self.context,
                &self.acknowledged
            ));
            tokio::select! {
                biased;
                outcome = &mut written => {
                    outcome?;
                    next = encoded.try_next().await;
                }
                following = encoded.try_next() => {
                    written.await?;
                    next = following;
                }
            }
            if self.failed.load(Ordering::SeqCst) {
                break;
            }
        }
        Ok(())
    }

    fn report(&self, error: Option<DataFusionError>) -> Result<RecordBatch> {
        let counters = &self.context.counters;
        for (name, counter) in [
            ("rows_written", &self.acknowledged),
            ("calls", &counters.calls),
            ("retries", &counters.retries),
        ] {
            let metric = MetricBuilder::new(&self.plan.metrics).global_counter(name);
            metric.add(counter.load(Ordering::Relaxed) as usize);
        }
        let rows = self.acknowledged.load(Ordering::Relaxed);
        if let Some(error) = error {
            return Err(error.context(format!(
                "INSERT into '{}' failed after {rows} rows were acknowledged; they stay written, \
                 as may rows of a call that failed",
                self.plan.target.table
            )));
        }
        let count = Arc::new(UInt64Array::from(vec![rows]));
        Ok(RecordBatch::try_new(self.plan.schema(), vec![count])?)
    }
}

impl DisplayAs for HBaseInsertExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            f.write_str("HBaseInsertExec: ")?;
        }
        write!(f, "table={}", self.target.describe())?;
        match self.reads_target() {
            Ok(true) => f.write_str(", reads all input first"),
            _ => Ok(()),
        }
    }
}

impl ExecutionPlan for HBaseInsertExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            metrics: ExecutionPlanMetricsSet::new(),
            ..Self::clone(&self)
        }))
    }

    fn apply_expressions(
        &self,
        _visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        _partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let count = futures::stream::once(self.clone().run(task));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            count,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
