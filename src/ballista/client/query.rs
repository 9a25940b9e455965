//! The operator that runs a fragment on the cluster. Its children are the scalar subqueries.

use std::fmt;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use async_stream::try_stream;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::TryStreamExt;
use futures::future::try_join_all;
use parking_lot::Mutex;

use super::fragment::{Fragment, write_nested};
use super::job::Connection;
use crate::ballista::{ANALYZE_JOB, map_columns};
use crate::source::TableName;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Run,
    Explain,
    Analyze,
}

#[derive(Debug, Clone)]
pub(crate) struct ClusterQueryExec {
    connection: Connection,
    fragment: Arc<Fragment>,
    subqueries: Vec<Arc<dyn ExecutionPlan>>,
    purpose: Purpose,
    /// The cluster's plan, once it has been asked for.
    shown: Arc<Mutex<Option<String>>>,
    properties: Arc<PlanProperties>,
}

impl ClusterQueryExec {
    pub(super) fn new(
        connection: Connection,
        fragment: Fragment,
        subqueries: Vec<Arc<dyn ExecutionPlan>>,
        purpose: Purpose,
    ) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(fragment.plan.schema().inner().clone()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self {
            connection,
            fragment: fragment.into(),
            subqueries,
            purpose,
            shown: Arc::default(),
            properties: properties
                .with_scheduling_type(SchedulingType::Cooperative)
                .into(),
        }
    }

    pub(crate) fn reads_live(&self, table: &TableName) -> Result<bool> {
        self.fragment.reads_live(table)
    }

    /// Asks the scheduler for its plan, unless that depends on the values of subqueries.
    pub(super) async fn explain(&self, session: &dyn Session) -> Result<()> {
        if !self.subqueries.is_empty() {
            return Ok(());
        }
        let plan = LogicalPlanBuilder::from(self.fragment.with_values(&[])?);
        let plan = plan.explain(false, false)?.build()?;
        let (_job, mut batches) = self
            .connection
            .run(plan, session.config().clone(), "")
            .await?;
        while let Some(batch) = batches.try_next().await? {
            let column = |index| batch.column(index).as_string::<i32>().iter().flatten();
            if let Some((_, plan)) = column(0)
                .zip(column(1))
                .find(|(kind, _)| *kind == "physical_plan")
            {
                *self.shown.lock() = Some(plan.to_owned());
            }
        }
        Ok(())
    }
}

async fn only_value(
    subquery: Arc<dyn ExecutionPlan>,
    task: Arc<TaskContext>,
) -> Result<ScalarValue> {
    let mut value = ScalarValue::try_from(subquery.schema().field(0).data_type())?;
    let (mut batches, mut rows) = (execute_stream(subquery, task)?, 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows();
        if rows > 1 {
            return exec_err!("a scalar subquery returned more than one row");
        } else if batch.num_rows() == 1 {
            value = ScalarValue::try_from_array(batch.column(0), 0)?;
        }
    }
    Ok(value)
}

impl DisplayAs for ClusterQueryExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        if format == DisplayFormatType::TreeRender {
            return write!(f, "scheduler={}", self.connection.url);
        }
        write!(f, "ClusterQueryExec: scheduler={}", self.connection.url)?;
        let logical = || self.fragment.plan.display_indent().to_string();
        let plan = self.shown.lock().clone().unwrap_or_else(logical);
        write_nested(f, &plan)
    }
}

impl ExecutionPlan for ClusterQueryExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.subqueries.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        subqueries: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            subqueries,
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
        let query = self.clone();
        let batches = try_stream! {
            let values = query.subqueries.iter().map(|plan| only_value(plan.clone(), task.clone()));
            let plan = query.fragment.with_values(&try_join_all(values).await?)?;
            let name = if query.purpose == Purpose::Analyze { ANALYZE_JOB } else { "" };
            let (job, mut batches) = query.connection.run(plan, task.session_config().clone(), name).await?;
            while let Some(batch) = batches.try_next().await? {
                // Rows arrive with the names and the nullability of the cluster's plan, and without dictionaries.
                yield map_columns(&batch, query.schema(), |column, wanted| Ok(cast(column, wanted)?))?;
            }
            if query.purpose == Purpose::Analyze {
                let stages = job.describe().await;
                // It has none for a union with VALUES, whose metrics our executors leave out.
                *query.shown.lock() = Some(stages.unwrap_or_else(|error| format!("no metrics: {error}")));
            }
        };
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        ))))
    }
}
