use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use super::insert::{HBaseInsertExec, refuse, writable};
use super::phoenix;
use super::runtime::in_runtime;
use super::scan::SMALL_LIMIT;
use super::{HBaseScanExec, HBaseSettings, HBaseTableBuilder};
use crate::error::{Error, ErrorKind, Result};
use crate::key::Escaped;
use crate::mapping::Mapping;
use crate::pushdown::{Planner, ReadPlan};
use crate::source::{ScanContext, Source};
use crate::split::{SplitPlan, Splitter};

/// An HBase table, or a snapshot of one, as a DataFusion table.
#[derive(Debug)]
pub struct HBaseTable {
    pub(crate) source: Arc<dyn Source>,
    pub(crate) planner: Planner,
    splitter: Splitter,
    layout_checked: AtomicBool,
}

impl HBaseTable {
    /// Starts defining the table at `location`: a cluster's URL with a table, or a snapshot.
    pub fn builder(location: impl Into<String>) -> HBaseTableBuilder {
        HBaseTableBuilder::new(location.into())
    }

    pub(crate) async fn over(source: Arc<dyn Source>, mapping: Mapping) -> Result<Self> {
        let table_families = match source.families().await {
            // READ alone does not show the families. Scans check the mapped ones, and one that
            // names none reads them all.
            Err(error) if error.is_missing_permission() => mapping.families(),
            families => families?,
        };
        if let Some(missing) = mapping
            .families()
            .iter()
            .find(|f| !table_families.contains(f))
        {
            let families: Vec<_> = table_families
                .iter()
                .map(|f| Escaped(f).to_string())
                .collect();
            let message = format!(
                "table '{}' has no column family '{}'; its families are {}",
                source.table(),
                Escaped(missing),
                families.join(", ")
            );
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(Self::unchecked(source, mapping, table_families))
    }

    pub(crate) fn unchecked(
        source: Arc<dyn Source>,
        mapping: Mapping,
        table_families: Vec<Bytes>,
    ) -> Self {
        Self {
            planner: Planner {
                mapping: mapping.into(),
                table: source.table().clone(),
                table_families,
                capabilities: source.capabilities(),
            },
            splitter: Splitter::new(source.clone()),
            source,
            layout_checked: AtomicBool::new(false),
        }
    }

    async fn check_layout(&self, session: &dyn Session) -> Result<()> {
        if !self.layout_checked.load(Ordering::Relaxed) {
            let limits = HBaseSettings::of(session.config_options()).call_limits();
            let check = phoenix::check_layout(self.source.as_ref(), &self.planner, limits);
            let settled = in_runtime(check).await?;
            self.layout_checked.store(settled, Ordering::Relaxed);
        }
        Ok(())
    }

    pub(super) async fn splits(&self, session: &dyn Session, read: &ReadPlan) -> Result<SplitPlan> {
        let settings = HBaseSettings::of(session.config_options());
        let options = settings.split_options(session.config_options());
        let context = ScanContext {
            limits: settings.call_limits(),
            ..ScanContext::default()
        };
        let plan = (self.splitter).plan(read.spec(), read.ranges(), options, context);
        in_runtime(plan).await
    }
}

#[async_trait]
impl TableProvider for HBaseTable {
    fn schema(&self) -> SchemaRef {
        self.planner.mapping.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(filters
            .iter()
            .map(|filter| self.planner.support(filter))
            .collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        self.check_layout(session).await?;
        let config = session.config_options();
        let push_down = HBaseSettings::of(config).pushdown;
        let read = self
            .planner
            .plan(projection.map(Vec::as_slice), filters, push_down)?;
        let splits = match limit {
            Some(..=SMALL_LIMIT) => SplitPlan::whole(read.ranges()),
            _ => self.splits(session, &read).await?,
        };
        if splits.splits.is_empty() {
            return Ok(Arc::new(EmptyExec::new(read.schema())));
        }
        Ok(Arc::new(HBaseScanExec::new(
            self.source.clone(),
            read,
            splits,
            limit,
            config,
        )))
    }

    async fn insert_into(
        &self,
        session: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        if operation != InsertOp::Append {
            return refuse(
                &operation.name().to_uppercase(),
                "INSERT INTO replaces cells one by one",
            );
        }
        let settings = HBaseSettings::of(session.config_options());
        let target = writable(self.source.as_ref(), settings.read_only)?.clone();
        let mapping = self.planner.mapping.clone();
        mapping.check_writable(&input.schema())?;
        self.check_layout(session).await?;
        let limits = settings.call_limits();
        Ok(Arc::new(HBaseInsertExec::new(
            input, target, mapping, limits,
        )))
    }

    async fn delete_from(
        &self,
        _session: &dyn Session,
        _filters: Vec<Expr>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        refuse(
            "DELETE",
            "select the keys here, and delete them with an HBase client",
        )
    }

    async fn update(
        &self,
        _session: &dyn Session,
        _assignments: Vec<(String, Expr)>,
        _filters: Vec<Expr>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        refuse(
            "UPDATE",
            "INSERT the key with the new values, which keeps the other cells",
        )
    }

    async fn truncate(&self, _session: &dyn Session) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        refuse("TRUNCATE", "use the HBase shell")
    }
}
