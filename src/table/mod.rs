//! The DataFusion side: the provider, its operator, and what a session needs to use them.

mod builder;
mod catalog;
pub(crate) mod cells;
mod create;
mod insert;
#[cfg(feature = "ffi")]
mod insert_relay;
mod insert_staging;
pub(crate) mod location;
mod nested_values;
mod phoenix;
mod provider;
mod runtime;
mod scan;
mod session;
mod settings;
mod sparse_rows;
mod splits_function;

pub use builder::{HBaseTableBuilder, HBaseTableFactory};
pub use catalog::HBaseCatalog;
pub use provider::HBaseTable;
pub use runtime::ffi_runtime;
pub use scan::{HBaseScanExec, PartitionReport};
pub use session::{SessionStateBuilderExt, session_context, shutdown};
pub use settings::HBaseSettings;
