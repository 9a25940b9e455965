//! Joins that stay right when each of their partitions is a task of its own.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, internal_err};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};

/// It must be the last rule, since the others would undo it.
#[derive(Debug)]
pub(super) struct DistributeJoins;

impl PhysicalOptimizerRule for DistributeJoins {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(plan.transform_up(distribute)?.data)
    }

    fn name(&self) -> &str {
        "hbase_distribute_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn distribute(plan: Arc<dyn ExecutionPlan>) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    use JoinType::*;
    if let Some(join) = plan.downcast_ref::<HashJoinExec>()
        && *join.partition_mode() != PartitionMode::Partitioned
    {
        // Ballista would repartition it, under operators that rely on its present partitions.
        return internal_err!("a hash join on the cluster must be partitioned");
    }
    let join_type = match plan.downcast_ref::<NestedLoopJoinExec>() {
        Some(join) => *join.join_type(),
        None if plan.is::<CrossJoinExec>() => Inner,
        None => return Ok(Transformed::no(plan)),
    };
    let [left, right] = [0, 1].map(|side| plan.children()[side].clone());
    // Every task needs the same left rows, so they are computed once, in a stage of their own.
    let left = Arc::new(CoalescePartitionsExec::new(left));
    let right = match join_type {
        Inner | Right | RightSemi | RightAnti | RightMark => right,
        // Whether a left row has a match depends on all right rows, so one task must see them.
        // The limit, which limits nothing, keeps Ballista from dividing them again.
        Left | Full | LeftSemi | LeftAnti | LeftMark => {
            let all = Arc::new(CoalescePartitionsExec::new(right));
            Arc::new(GlobalLimitExec::new(all, 0, None))
        }
    };
    replace_children_if_necessary(plan, vec![left, right]).map(Transformed::yes)
}
