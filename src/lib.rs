//! Parallel SQL over Apache HBase, as an Apache DataFusion table provider.

mod error;
mod infer;
mod key;
mod mapping;
mod options;
mod pushdown;
mod site;
mod source;
mod split;
mod sql;
mod table;

pub use datafusion;

pub use error::{Error, ErrorKind, Result};
pub use infer::infer;
pub use key::Escaped;
pub use site::HBaseSite;
pub use split::SplitStrategy;
pub use table::{
    HBaseCatalog, HBaseScanExec, HBaseSettings, HBaseTable, HBaseTableBuilder, HBaseTableFactory,
    PartitionReport, SessionStateBuilderExt, ffi_runtime, session_context, shutdown,
};
#[cfg(feature = "ballista")]
pub mod ballista;
#[cfg(feature = "sandbox")]
pub mod sandbox;
#[cfg(feature = "cli")]
pub mod sweep;
