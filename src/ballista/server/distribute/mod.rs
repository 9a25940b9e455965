//! Makes a plan stay right when Ballista cuts it into stages, and each stage into tasks.

mod joins;
mod order;
mod partitions;

use std::sync::Arc;

use ballista_core::execution_plans::UnresolvedShuffleExec;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};

use joins::join_inputs;
use order::sorted_within_stage;
use partitions::{may_gain_partitions, partitioned_within_stage};

use crate::ballista::shipped::FenceExec;

type Plan = Arc<dyn ExecutionPlan>;

/// It must be the last rule, since the others would undo it.
#[derive(Debug)]
pub(super) struct Distribute;

impl PhysicalOptimizerRule for Distribute {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(plan
            .transform_up(|plan| distribute(plan).map(Transformed::yes))?
            .data)
    }

    fn name(&self) -> &str {
        "hbase_distribute"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn distribute(plan: Plan) -> Result<Plan> {
    // Slicing rows in memory forgets their limit.
    if let Some(rows) = plan.fetch().filter(|_| plan.is::<DataSourceExec>()) {
        return Ok(Arc::new(LocalLimitExec::new(plan, rows)));
    }
    // Ballista would cut the sort below down to the limit, and forget the rows to be skipped.
    if let Some(limit) = plan.downcast_ref::<GlobalLimitExec>()
        && let (skip @ 1.., Some(rows)) = (limit.skip(), limit.fetch())
    {
        let first = GlobalLimitExec::new(limit.input().clone(), 0, Some(skip.saturating_add(rows)));
        return Ok(Arc::new(GlobalLimitExec::new(Arc::new(first), skip, None)));
    }
    let distributions = plan.input_distribution_requirements();
    let required = distributions
        .per_child_distributions()
        .zip(plan.required_input_ordering());
    let is_join = plan.children().len() > 1;
    let inputs = plan
        .children()
        .into_iter()
        .zip(required)
        .map(|(input, (distribution, order))| {
            let input = partitioned_within_stage(input, distribution, is_join)?;
            Ok(sorted_within_stage(&input, order))
        });
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let inputs = match plan.is::<SortExec>() {
        true => inputs.into_iter().map(fence).collect(),
        false => join_inputs(&plan, inputs)?,
    };
    let plan = replace_children_if_necessary(plan, inputs)?;
    // These can work for hours without a pause, in which a cancelled task would keep its thread.
    if plan.is::<CrossJoinExec>() || plan.is::<NestedLoopJoinExec>() {
        return Ok(Arc::new(CooperativeExec::new(plan)));
    }
    Ok(match may_gain_partitions(&plan) {
        true => in_one_task(plan),
        false => plan,
    })
}

/// `plan` as Ballista will see it, without the stages below.
fn own_stage(plan: &Plan) -> Result<Plan> {
    let stage = plan.clone().transform_down(|node| {
        if !node.is::<RepartitionExec>() {
            return Ok(Transformed::no(node));
        }
        let shuffle =
            UnresolvedShuffleExec::new(0, node.schema(), node.output_partitioning().clone());
        Ok(Transformed::yes(Arc::new(shuffle)))
    })?;
    Ok(stage.data)
}

fn sort(input: Plan, order: LexOrdering) -> Plan {
    Arc::new(SortExec::new(order, fence(input)).with_preserve_partitioning(true))
}

fn fence(input: Plan) -> Plan {
    Arc::new(FenceExec(input))
}

/// A limit takes all of its input in one task. This one limits nothing.
fn in_one_task(input: Plan) -> Plan {
    Arc::new(GlobalLimitExec::new(input, 0, None))
}
