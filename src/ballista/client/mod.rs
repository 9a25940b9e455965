//! The client's side: which parts of a query go to the cluster, and how their rows come back.

mod fragment;
mod job;
mod planner;
mod query;
mod settings;

use std::sync::Arc;

use ballista_core::optimizer::with_ballista_optimizer_rules;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;

use planner::ClusterPlanner;
pub(crate) use query::ClusterQueryExec;
use settings::ClusterSettings;

use crate::error::Result;

/// Makes `context` run its queries over HBase tables on the scheduler at `df://host:port`.
/// It connects at the first query.
///
/// What only this process knows stays here: other tables, functions of your own, and the writing
/// of `INSERT` and `COPY`. The session gains a few `ballista.*` settings.
pub fn attach(context: &SessionContext, scheduler: &str) -> Result<()> {
    let planner = Arc::new(ClusterPlanner::new(scheduler.parse()?));
    let mut state = context.state();
    (state.config_mut().options_mut().extensions).insert(ClusterSettings::default());
    let rules = with_ballista_optimizer_rules(state.optimizers());
    *context.state_ref().write() = SessionStateBuilder::new_from_existing(state)
        .with_session_id(context.session_id())
        .with_optimizer_rules(rules)
        .with_query_planner(planner)
        .build();
    Ok(())
}
