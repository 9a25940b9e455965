//! Checks that all the rows which a stage wrote have arrived. Ballista takes a fetch that has
//! panicked for the end of the rows.

use arrow::array::RecordBatch;
use async_stream::try_stream;
use datafusion::error::Result;
use futures::Stream;

use crate::error::Error;

pub(super) fn counted(
    batches: impl Stream<Item = Result<RecordBatch>>,
    written: i64,
) -> impl Stream<Item = Result<RecordBatch>> {
    try_stream! {
        let mut read = 0;
        for await batch in batches {
            let batch = batch?;
            read += batch.num_rows() as i64;
            yield batch;
        }
        if read != written {
            Err(Error::corrupt(format!(
                "{read} rows arrived of {written} that a stage wrote; check the executors' logs and disks"
            )))?;
        }
    }
}
