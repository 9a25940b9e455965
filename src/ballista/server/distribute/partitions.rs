//! Keeps the partitions that an operator relies on.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::Distribution;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::{Plan, own_stage, sort};

/// That two columns are equal is forgotten between stages. Ballista would then repartition within
/// the stage, so the same partitions are made again, by the columns that are required.
pub(super) fn partitioned_within_stage(
    input: &Plan,
    required: &Distribution,
    is_join: bool,
) -> Result<Plan> {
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

/// Ballista may yet repartition such an operator's inputs within its stage, and each of the
/// stage's tasks would then compute all of it.
pub(super) fn may_gain_partitions(plan: &Plan) -> bool {
    let required = plan.input_distribution_requirements();
    let is_by_key =
        |distribution: &Distribution| matches!(distribution, Distribution::KeyPartitioned(_));
    plan.output_partitioning().partition_count() == 1
        && required.per_child_distributions().any(is_by_key)
}
