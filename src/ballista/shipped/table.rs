//! A client's table as the scheduler sees it. It can only be read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::definition::Definition;
use super::scan::{Request, ShippedScanExec};
use crate::ballista::failure;
use crate::table::{HBaseScanExec, HBaseTable};

#[derive(Debug)]
pub(super) struct ShippedTable {
    pub(super) definition: Definition,
    pub(super) table: Arc<HBaseTable>,
}

#[async_trait]
impl TableProvider for ShippedTable {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        self.table.table_type()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.table.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = self.table.scan(session, projection, filters, limit).await;
        let plan = plan.map_err(|error| failure::pack(error, "the scheduler"))?;
        if !plan.is::<HBaseScanExec>() {
            return Ok(plan);
        }
        let request = Request::new(self.definition.clone(), projection.cloned(), filters)?;
        ShippedScanExec::of(request.into(), plan)
    }
}
