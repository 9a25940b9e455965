//! Plans a query as fragments for the cluster, under whatever has to run in this process.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Extension, LogicalPlan, TableSource, UserDefinedLogicalNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use super::fragment::Fragment;
use super::job::Connection;
use super::query::{ClusterQueryExec, Purpose};
use crate::ballista::url::SchedulerUrl;
use crate::table::cells::Cells;

#[derive(Debug)]
pub(super) struct ClusterPlanner(Connection);

impl ClusterPlanner {
    pub(super) fn new(scheduler: SchedulerUrl) -> Self {
        Self(Connection::new(scheduler))
    }
}

#[async_trait]
impl QueryPlanner for ClusterPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(mut state) = session.as_any().downcast_ref::<SessionState>().cloned() else {
            return internal_err!("a cluster's queries are planned in a SessionState");
        };
        // A fragment may be sorted, and dealing out its batches would undo that.
        state
            .config_mut()
            .options_mut()
            .optimizer
            .enable_round_robin_repartition = false;
        let purpose = match plan {
            LogicalPlan::Explain(_) => Purpose::Explain,
            // The rows of an analysed INSERT or COPY count.
            LogicalPlan::Analyze(analyze)
                if matches!(*analyze.input, LogicalPlan::Dml(_) | LogicalPlan::Copy(_)) =>
            {
                Purpose::Run
            }
            LogicalPlan::Analyze(_) => Purpose::Analyze,
            _ => Purpose::Run,
        };
        let plan = open_cells(plan.clone(), session).await?;
        let plan = plan.transform_down_with_subqueries(|node| {
            Ok(match Fragment::of(&node, &self.0.codec)? {
                Some(fragment) => Transformed::yes(LogicalPlan::Extension(Extension {
                    node: Arc::new(fragment),
                })),
                None => Transformed::no(node),
            })
        })?;
        let fragments = Arc::new(FragmentPlanner {
            connection: self.0.clone(),
            purpose,
        });
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![fragments]);
        planner.create_physical_plan(&plan.data, &state).await
    }
}

/// `hbase_cells` finds its table in this session's catalog, which the scheduler lacks.
async fn open_cells(plan: LogicalPlan, session: &dyn Session) -> Result<LogicalPlan> {
    let mut sources: Vec<Arc<dyn TableSource>> = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            sources.push(scan.source.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut opened = Vec::new();
    for source in sources {
        let provider: Option<Arc<dyn TableProvider>> = source_as_provider(&source).ok();
        if let Some(cells) = provider.as_ref().and_then(|p| p.downcast_ref::<Cells>()) {
            opened.push((
                source,
                provider_as_source(Arc::new(cells.open(session).await?)),
            ));
        }
    }
    let plan = plan.transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::TableScan(scan) = &mut node
            && let Some((_, table)) = opened
                .iter()
                .find(|(old, _)| Arc::ptr_eq(old, &scan.source))
        {
            scan.source = table.clone();
            return Ok(Transformed::yes(node));
        }
        Ok(Transformed::no(node))
    })?;
    Ok(plan.data)
}

struct FragmentPlanner {
    connection: Connection,
    purpose: Purpose,
}

#[async_trait]
impl ExtensionPlanner for FragmentPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        subqueries: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(fragment) = node.as_any().downcast_ref::<Fragment>() else {
            return Ok(None);
        };
        let query = ClusterQueryExec::new(
            self.connection.clone(),
            fragment.clone(),
            subqueries.to_vec(),
            self.purpose,
        );
        if self.purpose == Purpose::Explain {
            query.explain(session).await?;
        }
        Ok(Some(Arc::new(query)))
    }
}
