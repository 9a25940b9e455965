//! Makes a plan stay right when Ballista cuts it into stages, and each stage into tasks.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, internal_err};
use datafusion::error::Result;
use datafusion::physical_expr::{
    Distribution, LexOrdering, OrderingRequirements, PhysicalSortExpr,
};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary,
};

use crate::ballista::shipped::FenceExec;

type Plan = Arc<dyn ExecutionPlan>;

/// It must be the last rule, since the others would undo it.
#[derive(Debug)]
pub(super) struct Distribute;

impl PhysicalOptimizerRule for Distribute {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let plan = plan.transform_up(|plan| {
            let inputs = plan
                .children()
                .into_iter()
                .zip(plan.required_input_ordering());
            let inputs = inputs
                .map(|(input, order)| sorted_within_stage(input, order))
                .collect();
            let inputs = match plan.is::<SortExec>() {
                true => vec![fence(plan.children()[0].clone())],
                false => join_inputs(&plan, inputs)?,
            };
            let plan = replace_children_if_necessary(plan, inputs)?;
            Ok(Transformed::yes(match may_gain_partitions(&plan) {
                true => in_one_task(plan),
                false => plan,
            }))
        })?;
        Ok(plan.data)
    }

    fn name(&self) -> &str {
        "hbase_distribute"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn fence(input: Plan) -> Plan {
    Arc::new(FenceExec(input))
}

/// A limit takes all of its input in one task. This one limits nothing.
fn in_one_task(input: Plan) -> Plan {
    Arc::new(GlobalLimitExec::new(input, 0, None))
}

/// Ballista may yet repartition such an operator's inputs within its stage, and each of the
/// stage's tasks would then compute all of it.
fn may_gain_partitions(plan: &Plan) -> bool {
    let required = plan.input_distribution_requirements();
    let is_by_key = |distribution: &Distribution| {
        !matches!(
            distribution,
            Distribution::SinglePartition | Distribution::UnspecifiedDistribution
        )
    };
    plan.output_partitioning().partition_count() == 1
        && required.per_child_distributions().any(is_by_key)
}

/// What is known of an order is lost between stages, so it is made again.
fn sorted_within_stage(input: &Plan, required: Option<OrderingRequirements>) -> Plan {
    let Some(required) = required.filter(|_| takes_order_from_another_stage(input)) else {
        return input.clone();
    };
    // The operators above may rely on more than is required here.
    let present = input.output_ordering().map_or(&[][..], |order| order);
    let required = required.into_single().into_iter().map(|wanted| {
        let same = present.iter().find(|sort| sort.expr.eq(&wanted.expr));
        let options = wanted.options.or(same.map(|sort| sort.options));
        PhysicalSortExpr::new(wanted.expr, options.unwrap_or_default())
    });
    match LexOrdering::new(required.chain(present.iter().cloned())) {
        Some(order) => {
            Arc::new(SortExec::new(order, fence(input.clone())).with_preserve_partitioning(true))
        }
        None => input.clone(),
    }
}

fn takes_order_from_another_stage(plan: &Plan) -> bool {
    let may_start_stage = plan.is::<RepartitionExec>()
        || plan.is::<SortPreservingMergeExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<UnionExec>();
    let mut inputs = plan
        .children()
        .into_iter()
        .zip(plan.maintains_input_order());
    may_start_stage
        || inputs.any(|(input, is_kept)| is_kept && takes_order_from_another_stage(input))
}

fn join_inputs(plan: &Plan, inputs: Vec<Plan>) -> Result<Vec<Plan>> {
    use JoinType::*;
    let [left, right] = match &inputs[..] {
        [left, right] => [left.clone(), right.clone()],
        _ => return Ok(inputs),
    };
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        // Ballista would repartition it, under operators that rely on its present partitions.
        if *join.partition_mode() != PartitionMode::Partitioned {
            return internal_err!("a hash join on the cluster must be partitioned");
        }
        return Ok(vec![fence(left), right]);
    }
    let join_type = match plan.downcast_ref::<NestedLoopJoinExec>() {
        Some(join) => *join.join_type(),
        None if plan.is::<CrossJoinExec>() => Inner,
        None => return Ok(inputs),
    };
    // Every task needs the same left rows, so they are computed once, in a stage of their own.
    let left = Arc::new(CoalescePartitionsExec::new(left));
    let right = match join_type {
        Inner | Right | RightSemi | RightAnti | RightMark => right,
        // Whether a left row has a match depends on all right rows, so one task must see them.
        Left | Full | LeftSemi | LeftAnti | LeftMark => {
            in_one_task(Arc::new(CoalescePartitionsExec::new(right)))
        }
    };
    Ok(vec![fence(left), right])
}
