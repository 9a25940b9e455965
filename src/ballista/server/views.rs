//! Keeps string views from growing on their way. Their buffers are written whole with each batch:
//! after a sort they hold all the rows, and Flight sends them again with each slice that it cuts.

use arrow::array::{ArrayData, AsArray, RecordBatch, make_array};
use arrow::datatypes::DataType;
use datafusion::error::Result;

use crate::ballista::map_columns;

/// Half the size from which Flight cuts a batch.
const PIECE_BYTES: usize = 1 << 20;

/// The same rows, in batches that hold only their own bytes.
pub(super) fn compact_pieces(batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
    let (batch, rows) = (compact(batch)?, batch.num_rows());
    let (mut viewed, mut own) = (0, 0);
    for column in batch.columns().iter().map(|column| column.to_data()) {
        viewed += viewed_bytes(&column);
        own += column.get_slice_memory_size()?;
    }
    let pieces = (viewed + own).div_ceil(PIECE_BYTES).min(rows);
    if viewed == 0 || pieces < 2 {
        return Ok(vec![batch]);
    }
    let step = rows / pieces;
    let piece = |start| compact(&batch.slice(start, step.min(rows - start)));
    (0..rows).step_by(step).map(piece).collect()
}

fn viewed_bytes(data: &ArrayData) -> usize {
    match data.data_type() {
        DataType::Utf8View | DataType::BinaryView => {
            data.buffers()[1..].iter().map(|buffer| buffer.len()).sum()
        }
        _ => data.child_data().iter().map(viewed_bytes).sum(),
    }
}

fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    map_columns(batch, batch.schema(), |column, _| {
        Ok(make_array(compact_views(column.to_data())?))
    })
}

fn compact_views(data: ArrayData) -> Result<ArrayData> {
    Ok(match data.data_type() {
        DataType::Utf8View => make_array(data).as_string_view().gc().into(),
        DataType::BinaryView => make_array(data).as_binary_view().gc().into(),
        _ if data.child_data().is_empty() => data,
        _ => {
            // The copy leaves out the children's values that belong to other rows.
            let data = datafusion::common::scalar::copy_array_data(&data);
            let children = data.child_data().iter().cloned().map(compact_views);
            let children = children.collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
    })
}
