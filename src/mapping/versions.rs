//! The table that has one row for each version of each cell.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayRef, BinaryArray, Int64Array, RecordBatch, RecordBatchOptions, StringViewArray,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::{Column, Encoding, KeyLayout, Mapping};
use crate::error::{Error, ErrorKind, Result};
use crate::source::{Cell, Qualifiers, RowBlock, Selector};

/// The columns' indexes.
pub(crate) const KEY: usize = 0;
pub(crate) const FAMILY: usize = 1;
pub(crate) const QUALIFIER: usize = 2;
pub(crate) const TIMESTAMP: usize = 3;

pub(crate) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let columns = [
        ("key", DataType::Binary),
        ("family", DataType::Utf8View),
        ("qualifier", DataType::Binary),
        ("timestamp", DataType::Int64),
        ("value", DataType::Binary),
    ];
    let fields = columns.map(|(name, data_type)| Field::new(name, data_type, false));
    Arc::new(Schema::new(Vec::from(fields)))
});

impl Mapping {
    /// Lists up to `versions` versions of each cell.
    pub(crate) fn of_versions(versions: u32, time_range: Range<i64>) -> Result<Self> {
        let codec = super::Codec::parse(&DataType::Binary, Encoding::Binary.name())?;
        let parts = vec![(KEY, "key", codec, None)];
        let others = SCHEMA.fields()[1..].iter().map(|_| Column::OfVersion);
        Ok(Self {
            schema: SCHEMA.clone(),
            columns: [Column::Key(0)].into_iter().chain(others).collect(),
            key: KeyLayout::new(parts, &mut Default::default())?,
            row_marker: None,
            lenient: false,
            time_range,
            versions: Some(versions),
            options: Default::default(),
        })
    }
}

/// Lists the cells of `selectors`, which are sorted and disjoint, in HBase's order.
pub(crate) fn decode(
    selectors: &[Selector],
    wanted: &[usize],
    block: &RowBlock,
) -> Result<RecordBatch> {
    let lists = selectors.iter().enumerate();
    let lists = lists.flat_map(|(i, selector)| block.cells(i).iter().map(move |c| (selector, c)));
    let mut cells: Vec<(&Selector, &Cell)> = lists.collect();
    cells.sort_by_key(|(_, cell)| cell.row);
    let cells = cells.iter();
    let column = |index: &usize| -> Result<ArrayRef> {
        let cells = cells.clone();
        match *index {
            KEY => binary(cells.map(|(_, cell)| block.key(cell.row as usize))),
            FAMILY => Ok(Arc::new(StringViewArray::from_iter_values(
                cells.map(|(selector, _)| String::from_utf8_lossy(&selector.family)),
            ))),
            QUALIFIER => binary(cells.map(|(selector, cell)| match &selector.qualifiers {
                Qualifiers::Exact(qualifier) => qualifier,
                Qualifiers::Prefix(_) => block.qualifier(cell),
            })),
            TIMESTAMP => Ok(Arc::new(Int64Array::from_iter_values(
                cells.map(|(_, cell)| cell.timestamp),
            ))),
            _ => binary(cells.map(|(_, cell)| block.value(cell))),
        }
    };
    let arrays = wanted.iter().map(column).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(cells.len()));
    let schema = Arc::new(SCHEMA.project(wanted)?);
    Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
}

fn binary<'a>(values: impl Iterator<Item = &'a [u8]> + Clone) -> Result<ArrayRef> {
    if i32::try_from(values.clone().map(<[u8]>::len).sum::<usize>()).is_err() {
        let message = "the cells of a row fill a column with over 2 GiB; select fewer of them";
        return Err(Error::new(ErrorKind::OutOfMemory, message));
    }
    Ok(Arc::new(BinaryArray::from_iter_values(values)))
}
