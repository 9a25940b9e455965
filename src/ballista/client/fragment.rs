//! A part of a query that the cluster can run.
//!
//! DataFusion's serialised plans drop some things without a word. So a part qualifies only if it
//! reads back as it was written, with the very functions that the executors have.

use std::fmt;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, ReversedUDAF, ReversedUDWF, Subquery, TableScan, UserDefinedLogicalNodeCore,
    WindowFunctionDefinition,
};
use datafusion_proto::bytes::{
    logical_plan_from_bytes_with_extension_codec, logical_plan_to_bytes_with_extension_codec,
};

use crate::ballista::functions;
use crate::ballista::shipped::Codec;
use crate::source::TableName;
use crate::table::HBaseTable;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash)]
pub(super) struct Fragment {
    pub(super) plan: LogicalPlan,
    /// Its scalar subqueries, which run first and travel as their values. As joins, which is
    /// Ballista's way, those of several rows would silently repeat rows.
    subqueries: Vec<Subquery>,
    /// Their plans, which have fragments of their own.
    inputs: Vec<LogicalPlan>,
}

impl Fragment {
    pub(super) fn of(plan: &LogicalPlan, codec: &Codec) -> Result<Option<Self>> {
        let is_scan = |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::TableScan(_)));
        if plan.exists(|node| Ok(!may_travel(node)))? || !plan.exists(is_scan)? {
            return Ok(None);
        }
        let subqueries = scalar_subqueries(plan)?;
        let nulls = subqueries
            .iter()
            .map(|s| s.subquery.schema().field(0).data_type().try_into());
        let nulls = nulls.collect::<Result<Vec<ScalarValue>>>()?;
        let fragment = Self {
            plan: plan.clone(),
            inputs: subqueries
                .iter()
                .map(|s| LogicalPlan::clone(&s.subquery))
                .collect(),
            subqueries,
        };
        let sent = fragment.with_values(&nulls)?;
        let received = logical_plan_to_bytes_with_extension_codec(&sent, codec).and_then(|bytes| {
            logical_plan_from_bytes_with_extension_codec(&bytes, &functions().task_ctx(), codec)
        });
        if let Err(error) = &received {
            tracing::debug!("{} stays in this process: {error}", plan.display());
        }
        Ok(received
            .is_ok_and(|received| is_same(&sent, &received))
            .then_some(fragment))
    }

    /// The plan to send, given the value of each subquery.
    pub(super) fn with_values(&self, values: &[ScalarValue]) -> Result<LogicalPlan> {
        let value = |expr: Expr| {
            let is_it =
                |subquery| matches!(&expr, Expr::ScalarSubquery(found) if found == subquery);
            Ok(match self.subqueries.iter().position(is_it) {
                Some(index) => Transformed::yes(Expr::Literal(values[index].clone(), None)),
                None => Transformed::no(expr),
            })
        };
        let plan = self.plan.clone().transform_up(|mut node| {
            // It does not travel, and the scheduler finds it again in the LIMIT above.
            if let LogicalPlan::TableScan(scan) = &mut node {
                scan.fetch = None;
            }
            let names = NamePreserver::new(&node);
            let node = node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr
                    .transform_down(value)?
                    .update_data(|expr| name.restore(expr)))
            })?;
            Ok(Transformed::yes(node.data))
        })?;
        Ok(plan.data)
    }

    pub(super) fn reads_live(&self, table: &TableName) -> Result<bool> {
        let is_it = |found: &HBaseTable| found.source.may_be_live(table);
        (self.plan)
            .exists(|node| Ok(matches!(node, LogicalPlan::TableScan(scan) if scans(scan, is_it))))
    }
}

fn scans(scan: &TableScan, is_wanted: impl Fn(&HBaseTable) -> bool) -> bool {
    source_as_provider(&scan.source).is_ok_and(|table| table.downcast_ref().is_some_and(is_wanted))
}

/// Writes never travel: Ballista may run a task twice, and a second run may give other rows.
fn may_travel(node: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    match node {
        TableScan(scan) => scans(scan, |_| true),
        // Its partitions share state, and Ballista runs it only as a broadcast.
        Join(join) => !join.null_aware,
        Window(window) => window.window_expr.iter().all(window_may_travel),
        Aggregate(_) | Distinct(_) | EmptyRelation(_) | Filter(_) | Limit(_) | Projection(_)
        | Sort(_) | SubqueryAlias(_) | Union(_) | Unnest(_) | Values(_) => true,
        _ => false,
    }
}

/// On the way to the executors, a window function loses its FILTER, its IGNORE NULLS, and the fact
/// that the scheduler has reversed it.
fn window_may_travel(expr: &Expr) -> bool {
    let call = match expr {
        Expr::Alias(alias) => return window_may_travel(&alias.expr),
        Expr::WindowFunction(call) => call,
        _ => return false,
    };
    let has_direction = match &call.fun {
        WindowFunctionDefinition::AggregateUDF(f) => {
            matches!(f.reverse_udf(), ReversedUDAF::Reversed(_))
        }
        WindowFunctionDefinition::WindowUDF(f) => {
            matches!(f.reverse_expr(), ReversedUDWF::Reversed(_))
        }
    };
    !has_direction && call.params.filter.is_none() && call.params.null_treatment.is_none()
}

fn scalar_subqueries(plan: &LogicalPlan) -> Result<Vec<Subquery>> {
    let mut found = Vec::new();
    plan.apply(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::ScalarSubquery(subquery) = expr
                    && subquery.outer_ref_columns.is_empty()
                    && !found.contains(subquery)
                {
                    found.push(subquery.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(found)
}

fn is_same(sent: &LogicalPlan, received: &LogicalPlan) -> bool {
    let traits = |node: &LogicalPlan| {
        let types = node
            .schema()
            .fields()
            .iter()
            .map(|field| field.data_type().clone());
        // An absent OFFSET arrives as 0, and the text shows all of a limit.
        let expressions = (!matches!(node, LogicalPlan::Limit(_))).then(|| node.expressions());
        (
            node.display().to_string(),
            expressions,
            Vec::from_iter(types),
        )
    };
    if traits(sent) != traits(received) {
        tracing::debug!("{:?} would arrive as {:?}", traits(sent), traits(received));
        return false;
    }
    let (sent, received) = (inputs(sent), inputs(received));
    sent.len() == received.len() && sent.into_iter().zip(received).all(|(a, b)| is_same(a, b))
}

/// A union of many inputs arrives as unions of two.
fn inputs(node: &LogicalPlan) -> Vec<&LogicalPlan> {
    let is_union = |node: &LogicalPlan| matches!(node, LogicalPlan::Union(_));
    let flattened =
        node.inputs()
            .into_iter()
            .flat_map(|input| match is_union(node) && is_union(input) {
                true => inputs(input),
                false => vec![input],
            });
    flattened.collect()
}

/// Shows the cluster's plan within the client's.
pub(super) fn write_nested(f: &mut fmt::Formatter, plan: &str) -> fmt::Result {
    plan.lines().try_for_each(|line| write!(f, "\n  | {line}"))
}

impl UserDefinedLogicalNodeCore for Fragment {
    fn name(&self) -> &str {
        "ClusterQuery"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.plan.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())?;
        write_nested(f, &self.plan.display_indent().to_string())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            inputs,
            ..self.clone()
        })
    }
}
