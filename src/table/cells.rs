//! `hbase_cells('table' [, versions])`: one row for each version of each cell.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{
    Session, TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider,
};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::runtime::in_runtime;
use super::splits_function::find_table;
use super::{HBaseTable, location};
use crate::error::Error;
use crate::mapping::{Mapping, versions};
use crate::options::Options;
use crate::pushdown;
use crate::source::ScanSpec;

/// Java's `int`.
const ALL_VERSIONS: i64 = i32::MAX as i64;

#[derive(Debug)]
pub(super) struct CellsFunction;

impl CellsFunction {
    pub(super) fn table_function() -> Arc<TableFunction> {
        Arc::new(TableFunction::new("hbase_cells".into(), Arc::new(Self)))
    }
}

impl TableFunctionImpl for CellsFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let (table, versions) = match args.exprs() {
            [Expr::Literal(table, _)] => (table.try_as_str(), ALL_VERSIONS),
            [
                Expr::Literal(table, _),
                Expr::Literal(ScalarValue::Int64(Some(versions)), _),
            ] => (table.try_as_str(), *versions),
            _ => (None, 0),
        };
        match (table.flatten(), versions) {
            (Some(table), 1..) => Ok(Arc::new(Cells {
                table: table.into(),
                versions: versions.min(ALL_VERSIONS) as u32,
            })),
            _ => plan_err!(
                "hbase_cells takes a table's name or URL in quotes, and then perhaps a number of \
                 versions from 1 up, as in hbase_cells('orders', 3)"
            ),
        }
    }
}

/// Planning a function cannot wait, so the table is found when it is scanned.
#[derive(Debug)]
pub(crate) struct Cells {
    table: String,
    versions: u32,
}

impl Cells {
    pub(crate) async fn open(&self, session: &dyn Session) -> Result<HBaseTable> {
        let (source, time_range) = if self.table.contains('/') && !self.table.ends_with('"') {
            let runtime = Some(session.runtime_env().as_ref());
            let mut options = Options::default();
            options.inherit(&location::shared_options(session));
            let source = location::open(&self.table, &mut options, runtime).await?;
            (source, ScanSpec::ALL_TIME)
        } else {
            let provider = find_table(session, &self.table.as_str().into()).await?;
            let Some(table) = provider.downcast_ref::<HBaseTable>() else {
                return plan_err!("'{}' is not an HBase table", self.table);
            };
            (
                table.source.clone(),
                table.planner.mapping.time_range.clone(),
            )
        };
        if self.versions > 1 && !source.capabilities().older_versions {
            return Err(Error::unsupported(format!(
                "a Thrift gateway would leave out the older versions in '{}'; use an hbase:// URL, \
                 or ask for the newest alone with hbase_cells(..., 1)",
                source.table()
            ))
            .into());
        }
        Ok(HBaseTable::over(source, Mapping::of_versions(self.versions, time_range)?).await?)
    }
}

#[async_trait]
impl TableProvider for Cells {
    fn schema(&self) -> SchemaRef {
        versions::SCHEMA.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let mapping = Mapping::of_versions(self.versions, ScanSpec::ALL_TIME)?;
        Ok(filters
            .iter()
            .map(|f| pushdown::support(&mapping, f))
            .collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = in_runtime(self.open(session)).await?;
        table.scan(session, projection, filters, limit).await
    }
}
