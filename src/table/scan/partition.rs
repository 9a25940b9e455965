//! One partition at work: a task fetches the next rows while its stream decodes and yields these.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_stream::try_stream;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use futures::Stream;
use tokio::sync::mpsc;

use super::fetch::{Rows, fetch};
use super::{Run, memory};

pub(super) fn batches(
    run: Arc<Run>,
    partition: usize,
    task: &TaskContext,
) -> impl Stream<Item = Result<RecordBatch>> + Send + use<> {
    let (pool, batch_size) = (
        task.memory_pool().clone(),
        task.session_config().batch_size(),
    );
    // Nothing starts before the first poll: by then a join has filled its dynamic filter.
    try_stream! {
        let (sender, mut receiver) = mpsc::channel(1);
        let scanners = run.stats.len().min(run.scan.max_open_scanners);
        let budget = memory::budget(&pool, run.scan.settings.scan_memory_bytes as usize, scanners);
        let fetcher = SpawnedTask::spawn(fetch(run.clone(), partition, budget, sender));
        let stats = &run.stats[partition];
        while let Some((rows, _reserved)) = receiver.recv().await {
            let batch = match rows {
                Rows::Raw(block) => run.scan.read.decode(&block, &stats.decode)?,
                Rows::Decoded(batch) => batch,
            };
            stats.rows.fetch_add(batch.num_rows() as u64, Ordering::Relaxed);
            for offset in (0..batch.num_rows()).step_by(batch_size) {
                yield batch.slice(offset, batch_size.min(batch.num_rows() - offset));
            }
        }
        // A closed channel alone is no proof that every row was read.
        fetcher.join_unwind().await.map_err(|e| DataFusionError::ExecutionJoin(e.into()))??;
    }
}
