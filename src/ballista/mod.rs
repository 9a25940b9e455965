//! Queries on several machines, with Apache DataFusion Ballista.
//!
//! Run one [`Scheduler`] and any number of [`Executor`]s, here or as `hbase-sql scheduler` and
//! `hbase-sql executor`, and [`attach`] a session to them. Ballista authenticates no one: whoever
//! reaches their ports can read all that they can.
//!
//! ```no_run
//! # async fn example() -> datafusion_hbase::Result<()> {
//! let context = datafusion_hbase::session_context(Default::default());
//! datafusion_hbase::ballista::attach(&context, "df://scheduler:50050")?;
//! # Ok(())
//! # }
//! ```

mod client;
mod counted;
mod failure;
mod server;
mod shipped;
mod url;

use std::sync::LazyLock;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
use ballista_core::config::BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;

pub(crate) use client::ClusterQueryExec;
pub use client::attach;
pub use server::{Executor, ExecutorConfig, Scheduler};

/// The largest plan, or batch of results, that one process sends another.
const MAX_MESSAGE_BYTES: u32 = 256 << 20;
/// How often a process shows another that it lives.
const HEARTBEAT: Duration = Duration::from_secs(3);
/// After this much silence, a process counts as dead.
const SILENCE: Duration = Duration::from_secs(15);
/// The name of a job whose executors report metrics.
const ANALYZE_JOB: &str = "hbase: EXPLAIN ANALYZE";

/// A session with exactly the functions that executors have.
fn functions() -> &'static SessionState {
    static STATE: LazyLock<SessionState> =
        LazyLock::new(|| crate::session_context(Default::default()).state());
    &STATE
}

fn with_large_messages(config: SessionConfig) -> SessionConfig {
    config.set_usize(
        BALLISTA_CLIENT_GRPC_MAX_MESSAGE_SIZE,
        MAX_MESSAGE_BYTES as usize,
    )
}

/// `batch` under `schema`. `convert` gets each column, and the type that it must have.
fn map_columns(
    batch: &RecordBatch,
    schema: SchemaRef,
    convert: impl Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| convert(column, field.data_type()));
    let columns = columns.collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema, columns, &options,
    )?)
}
