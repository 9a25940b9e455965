//! Puts an outlet between each task's plan and Ballista's writer. It keeps batches small, keeps
//! errors readable, and ends the scans of a cancelled task, which Ballista would leave running.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayData, AsArray, RecordBatch, RecordBatchOptions, make_array};
use arrow::datatypes::DataType;
use async_stream::try_stream;
use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::{
    RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport,
};
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;
use tokio::sync::watch;

use super::connections::Connections;
use crate::ballista::{ANALYZE_JOB, failure};
use crate::table::HBaseScanExec;

pub(super) struct Engine(DefaultExecutionEngine);

impl Engine {
    pub(super) fn new() -> Self {
        Self(DefaultExecutionEngine::with_client_pool(Arc::new(
            Connections::new(),
        )))
    }
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        writer: Arc<dyn ExecutionPlan>,
        directory: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let mut reported = Vec::new();
        // The scheduler drops a task's rows if it dislikes its metrics, so only a job whose rows
        // nobody reads has any.
        if config
            .ballista_config()
            .settings()
            .get(BALLISTA_JOB_NAME)
            .is_some_and(|name| name == ANALYZE_JOB)
        {
            list_metrics(&writer, false, &mut reported);
        }
        let (running, ended) = watch::channel(());
        let writer = writer.map_children(|input| {
            let ended = ended.clone();
            Ok(Transformed::yes(Arc::new(OutletExec { input, ended })))
        })?;
        let inner = (self.0).create_query_stage_exec(
            job,
            stage,
            task,
            partitions,
            writer.data,
            directory,
            config,
        )?;
        Ok(Arc::new(Stage {
            inner,
            reported,
            _running: running,
        }))
    }
}

/// A stage's tasks must report the same number of operators. In a union, Ballista replaces an
/// input without metrics by rows in memory, which have some, in just the tasks that skip it.
fn list_metrics(plan: &Arc<dyn ExecutionPlan>, in_union: bool, reported: &mut Vec<bool>) {
    if plan.metrics().is_some() {
        reported.push(!(in_union && plan.is::<DataSourceExec>()));
    }
    let in_union =
        (in_union || plan.is::<UnionExec>()) && plan.name() != HBaseScanExec::static_name();
    for child in plan.children() {
        list_metrics(child, in_union, reported);
    }
}

/// Ballista drops it when the task has ended, however that was.
#[derive(Debug)]
struct Stage {
    inner: Arc<dyn QueryStageExecutor>,
    /// For each operator with metrics, whether the scheduler gets them.
    reported: Vec<bool>,
    _running: watch::Sender<()>,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

#[async_trait]
impl QueryStageExecutor for Stage {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        self.inner.execute_query_stage(task, context).await
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        let all = self
            .inner
            .collect_plan_metrics()
            .into_iter()
            .zip(&self.reported);
        all.filter_map(|(metrics, is_reported)| is_reported.then_some(metrics))
            .collect()
    }

    fn collect_runtime_stats_reports(&self) -> Vec<RuntimeStatsReport> {
        self.inner.collect_runtime_stats_reports()
    }

    fn collect_window_state_reports(&self) -> Result<Vec<WindowStateReport>> {
        self.inner.collect_window_state_reports()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.inner.collect_column_stats()
    }
}

/// It has no metrics, since the scheduler matches those to its own plan by position.
#[derive(Debug)]
struct OutletExec {
    input: Arc<dyn ExecutionPlan>,
    ended: watch::Receiver<()>,
}

impl DisplayAs for OutletExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for OutletExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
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
            ended: self.ended.clone(),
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
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (mut input, mut ended) = (self.input.execute(partition, task)?, self.ended.clone());
        let batches = try_stream! {
            loop {
                let next = tokio::select! {
                    biased;
                    _ = ended.changed() => exec_err!("the task was cancelled"),
                    next = input.try_next() => next,
                };
                let Some(batch) = next? else { break };
                yield compact(&batch)?;
            }
        };
        let batches = batches.map_err(|error| failure::pack(error, "an executor"));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}

/// A view's buffers are written whole with each batch, and after a sort they hold all the rows.
fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns =
        (batch.columns().iter()).map(|column| Ok(make_array(compact_views(column.to_data())?)));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

fn compact_views(data: ArrayData) -> Result<ArrayData> {
    Ok(match data.data_type() {
        DataType::Utf8View => make_array(data).as_string_view().gc().into(),
        DataType::BinaryView => make_array(data).as_binary_view().gc().into(),
        _ if data.child_data().is_empty() => data,
        _ => {
            // The copy leaves out the children's values that belong to other rows.
            let data = datafusion::common::scalar::copy_array_data(&data);
            let children = data.child_data().iter().cloned().map(compact_views);
            let children = children.collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
    })
}
