//! Keeps the order that an operator relies on.

use datafusion::physical_expr::{LexOrdering, OrderingRequirements, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;

use super::{Plan, own_stage, sort};

/// What is known of an order is lost between stages, so it is made again.
pub(super) fn sorted_within_stage(input: &Plan, required: Option<OrderingRequirements>) -> Plan {
    let is_lost = |required: &OrderingRequirements| {
        takes_order_from_another_stage(input) || relies_on_another_stage(input, required)
    };
    let Some(required) = required.filter(is_lost) else {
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

/// A column that is known to be constant counts as sorted, whichever operators it has passed.
fn relies_on_another_stage(input: &Plan, required: &OrderingRequirements) -> bool {
    let is_met = |plan: &Plan| {
        let known = plan.equivalence_properties();
        (known.ordering_satisfy_requirement(required.first().clone())).unwrap_or(false)
    };
    is_met(input) && !own_stage(input).is_ok_and(|stage| is_met(&stage))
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
