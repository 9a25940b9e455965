//! Runs each of an executor's tasks through an outlet, under a permit, and chooses its metrics.

use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::{
    PartitionStats, RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport,
};
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::union::UnionExec;
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use tokio::sync::watch;

use super::connections::Connections;
use super::outlet::outlet;
use super::tasks::{Permit, Tasks};
use super::wrap::WrapExec;
use crate::ballista::ANALYZE_JOB;
use crate::ballista::counted::counted;
use crate::table::HBaseScanExec;

pub(super) struct Engine {
    inner: DefaultExecutionEngine,
    tasks: Arc<Tasks>,
}

impl Engine {
    pub(super) fn new(tasks: Arc<Tasks>) -> Self {
        let inner = DefaultExecutionEngine::with_client_pool(Arc::new(Connections::new()));
        Self { inner, tasks }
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
        let permit = self.tasks.permit(&job);
        let writer = writer.map_children(|input| {
            let input = input
                .transform_up(|plan| Ok(count_shuffled_rows(plan)))?
                .data;
            Ok(Transformed::yes(outlet(
                input,
                ended.clone(),
                permit.clone(),
            )))
        })?;
        let inner = self.inner.create_query_stage_exec(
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
            permit,
            _running: running,
        }))
    }
}

fn count_shuffled_rows(plan: Arc<dyn ExecutionPlan>) -> Transformed<Arc<dyn ExecutionPlan>> {
    let Some(reader) = plan.downcast_ref::<ShuffleReaderExec>() else {
        return Transformed::no(plan);
    };
    let rows =
        |file: &PartitionLocation| Into::<PartitionStats>::into(file.partition_stats).num_rows;
    let written = reader
        .partition
        .iter()
        .map(|files| files.iter().map(rows).sum());
    let written: Vec<i64> = written.collect();
    Transformed::yes(WrapExec::over(plan, move |partition, batches| {
        counted(batches, written[partition]).boxed()
    }))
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
    permit: Permit,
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
        tokio::select! {
            biased;
            // After an error of this kind, a job that goes on gives the task to another executor.
            () = self.permit.clone().revoked() => {
                Err(io::Error::other("the task's executor or its job has stopped").into())
            }
            written = self.inner.execute_query_stage(task, context) => written,
        }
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
