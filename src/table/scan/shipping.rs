//! What it takes to make a scan again in another process.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlan;

use super::HBaseScanExec;
use crate::split::Split;
use crate::table::HBaseSettings;

impl HBaseScanExec {
    pub(crate) fn splits(&self) -> &[Split] {
        &self.run.scan.splits.splits
    }

    /// Its partitions never take each other's keys.
    pub(crate) fn with_splits(&self, splits: Vec<Split>) -> Arc<dyn ExecutionPlan> {
        self.changed(|scan| {
            Arc::make_mut(&mut scan.splits).splits = splits;
            scan.is_shipped = true;
        })
    }

    pub(crate) fn order(&self) -> &[PhysicalSortExpr] {
        &self.run.scan.order
    }

    pub(crate) fn settings(&self) -> &HBaseSettings {
        &self.run.scan.settings
    }
}
