//! Makes a plan stay right when Ballista cuts it into stages, and each stage into tasks.

use std::sync::Arc;

use ballista_core::execution_plans::UnresolvedShuffleExec;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, internal_err};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::{
    Distribution, LexOrdering, OrderingRequirements, PhysicalSortExpr,
};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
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

/// That two columns are equal is forgotten between stages. Ballista would then repartition within
/// the stage, so the same partitions are made again, by the columns that are required.
fn partitioned_within_stage(input: &Plan, required: &Distribution, is_join: bool) -> Result<Plan> {
    let (Distribution::KeyPartitioned(keys), Partitioning::Hash(present, count @ 2..)) =
        (required, input.output_partitioning())
    else {
        return Ok(input.clone());
    };
    let is_known = own_stage(input).is_ok_and(|stage| {
        let known = stage.equivalence_properties();
        stage
            .output_partitioning()
            .satisfaction(required, known, !is_join)
            .is_satisfied()
    });
    if is_known {
        return Ok(input.clone());
    }
    let equal = input.equivalence_properties().eq_group();
    let as_key = |column| {
        keys.iter()
            .find(|key| equal.exprs_equal(key, column))
            .unwrap_or(column)
    };
    let keys = match is_join {
        true => keys.clone(),
        false => present.iter().map(as_key).cloned().collect(),
    };
    let shuffled = Arc::new(RepartitionExec::try_new(
        input.clone(),
        Partitioning::Hash(keys, *count),
    )?);
    Ok(match input.output_ordering() {
        Some(order) => sort(shuffled, order.clone()),
        None => shuffled,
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

/// Ballista may yet repartition such an operator's inputs within its stage, and each of the
/// stage's tasks would then compute all of it.
fn may_gain_partitions(plan: &Plan) -> bool {
    let required = plan.input_distribution_requirements();
    let is_by_key =
        |distribution: &Distribution| matches!(distribution, Distribution::KeyPartitioned(_));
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
        Some(order) => sort(input.clone(), order),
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
