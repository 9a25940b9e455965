//! How a table's keys and cells become SQL columns, and back.

mod codec;
mod decode;
mod encode;
mod grammar;
mod key;
#[cfg(test)]
pub(crate) mod tests;
mod value;
pub(crate) mod versions;

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;

pub(crate) use codec::{Codec, Encoding, Span, Storage};
pub(crate) use decode::{DecodeCounters, Decoder, shown};
use grammar::{Entry, Target};
pub(crate) use grammar::{escape_name, unescape};
pub(crate) use key::KeyLayout;
pub(crate) use value::{Value, ValueSet, Values, is_bytes, is_text};

use crate::error::{Error, Result};
use crate::options::Options;
use crate::source::{Qualifiers, ScanSpec, Selector};

#[derive(Debug)]
pub(crate) struct Mapping {
    schema: SchemaRef,
    pub(crate) columns: Vec<Column>,
    pub(crate) key: KeyLayout,
    /// The cell that a row must have to exist.
    pub(crate) row_marker: Option<Selector>,
    /// Cells that do not decode are NULL, and rows whose keys do not are skipped.
    pub(crate) lenient: bool,
    pub(crate) time_range: Range<i64>,
    /// For the table of cell [`versions`], how many to list of each cell.
    pub(crate) versions: Option<u32>,
    /// What makes the same mapping of the same schema again.
    #[cfg_attr(not(feature = "ballista"), allow(dead_code))]
    pub(crate) options: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) enum Column {
    /// With its place among the key's parts.
    Key(usize),
    Cell {
        family: Bytes,
        qualifier: Bytes,
        codec: Codec,
    },
    Map(Box<MapColumn>),
    /// The newest timestamp among the row's mapped cells. The codec reads Java's `long`.
    Timestamp(Codec),
    /// A column of the table of cell [`versions`].
    OfVersion,
}

/// The cells of a family whose qualifiers start with `prefix`.
#[derive(Debug)]
pub(crate) struct MapColumn {
    family: Bytes,
    prefix: Bytes,
    /// Whether the map's keys leave the prefix out.
    hide_prefix: bool,
    keys: Codec,
    values: Codec,
}

impl Column {
    pub(crate) fn selector(&self) -> Option<Selector> {
        let (family, qualifiers) = match self {
            Self::Cell {
                family, qualifier, ..
            } => (family, Qualifiers::Exact(qualifier.clone())),
            Self::Map(map) => (&map.family, Qualifiers::Prefix(map.prefix.clone())),
            Self::Key(_) | Self::Timestamp(_) | Self::OfVersion => return None,
        };
        let family = family.clone();
        Some(Selector { family, qualifiers })
    }
}

impl Mapping {
    pub(crate) fn new(schema: SchemaRef, options: &mut Options) -> Result<Self> {
        let before = options.clone();
        let entries = parse_entries(&schema, options)?;
        let default = options.take("hbase.table.default.storage.type");
        let default = (default.as_deref().map(Encoding::parse).transpose())
            .map_err(|error| error.context("option 'hbase.table.default.storage.type'"))?;
        let hide_prefix = options.take_bool("hbase.columns.mapping.prefix.hide")?;

        let key_columns = key_columns(&entries)?;
        let mut parts = Vec::new();
        let mut columns = Vec::new();
        for (index, (field, mut entry)) in schema.fields().iter().zip(entries).enumerate() {
            entry.storage.encoding = entry.storage.encoding.or(default);
            entry.map_key = entry.map_key.map(|encoding| encoding.or(default));
            let in_column = |error: Error| error.context(format!("column {}", field.name()));
            columns.push(match key_columns.iter().position(|c| *c == index) {
                Some(place) => {
                    let codec = scalar_codec(field.data_type(), &entry).map_err(in_column)?;
                    parts.push((place, (index, field.name().as_str(), codec, entry.end)));
                    Column::Key(place)
                }
                None => cell_column(field, entry, default, hide_prefix == Some(true))
                    .map_err(in_column)?,
            });
        }
        parts.sort_by_key(|(place, _)| *place);
        let key = KeyLayout::new(parts.into_iter().map(|(_, part)| part).collect(), options)?;

        Ok(Self {
            schema,
            columns,
            key,
            row_marker: row_marker(options)?,
            lenient: options.take_bool("hbase.lenient")?.unwrap_or(false),
            time_range: time_range(options)?,
            versions: None,
            options: options.taken_since(&before),
        })
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Every family that the mapping names, sorted.
    pub(crate) fn families(&self) -> Vec<Bytes> {
        let selectors = self.columns.iter().filter_map(Column::selector);
        let selectors = selectors.chain(self.row_marker.clone()).collect();
        ScanSpec::new(selectors, Vec::new()).families()
    }
}

/// One entry for each column.
fn parse_entries(schema: &Schema, options: &mut Options) -> Result<Vec<Entry>> {
    let wildcards = options.take_bool("hbase.columns.mapping.regex.matching")?;
    let text = options.take("hbase.columns.mapping").unwrap_or_default();
    if text.trim().is_empty() {
        return Err(Error::invalid(
            "option 'hbase.columns.mapping' is needed, with one entry for each column, \
             as in ':key,d:total#b,d:note'",
        ));
    }
    let parse = |entry: &str| {
        Entry::parse(entry, wildcards != Some(false))
            .map_err(|error| error.context(format!("mapping entry '{}'", entry.trim())))
    };
    let mut entries = text.split(',').map(parse).collect::<Result<Vec<_>>>()?;
    if !entries.iter().any(|e| matches!(e.target, Target::Key(_))) {
        entries.insert(0, parse(":key")?);
    }
    if entries.len() != schema.fields().len() {
        return Err(Error::invalid(format!(
            "the table has {} columns, but 'hbase.columns.mapping' has {} entries, counting the \
             key; give one entry for each column, in order",
            schema.fields().len(),
            entries.len()
        )));
    }
    Ok(entries)
}

/// The key's columns, in the key's order.
fn key_columns(entries: &[Entry]) -> Result<Vec<usize>> {
    let keys = entries
        .iter()
        .enumerate()
        .filter_map(|(column, entry)| match entry.target {
            Target::Key(place) => Some((place, column)),
            _ => None,
        });
    let mut keys: Vec<_> = keys.collect();
    keys.sort();
    let numbered = keys
        .iter()
        .zip(1..)
        .all(|((place, _), n)| *place == Some(n));
    if !numbered && keys.iter().any(|(place, _)| place.is_some()) {
        return Err(Error::invalid(
            "number every part of the key, as :key1, :key2 and so on, or none",
        ));
    }
    Ok(keys.into_iter().map(|(_, column)| column).collect())
}

fn scalar_codec(data_type: &DataType, entry: &Entry) -> Result<Codec> {
    if entry.map_key.is_some() {
        return Err(Error::invalid(
            "a two-part storage type is for a MAP column; use one part, as in #b",
        ));
    }
    if data_type.is_nested() {
        return Err(Error::invalid(
            "this entry needs a simple type; give each part of a composite key its own :key \
             column, and map a MAP column to family: or family:prefix.*",
        ));
    }
    Codec::new(data_type, entry.storage.clone())
}

fn cell_column(
    field: &Field,
    entry: Entry,
    default: Option<Encoding>,
    hide_prefix: bool,
) -> Result<Column> {
    let stored_as = |encoding| Storage {
        encoding,
        ..Storage::default()
    };
    match (entry.target.clone(), field.data_type()) {
        (Target::Cell { family, qualifier }, _) => Ok(Column::Cell {
            family,
            qualifier,
            codec: scalar_codec(field.data_type(), &entry)?,
        }),
        (Target::Cells { .. }, DataType::Map(..)) if entry.one_part => Err(Error::invalid(
            "a MAP takes a storage type for its keys and one for its values, as in #s:b",
        )),
        (Target::Cells { family, prefix }, DataType::Map(entries, _)) => {
            let pair = match entries.data_type() {
                DataType::Struct(pair) => &pair[..],
                _ => &[],
            };
            let [keys, values] = pair else {
                return Err(Error::invalid("a MAP's entries need a key and a value"));
            };
            let key_storage = stored_as(entry.map_key.unwrap_or(default));
            Ok(Column::Map(Box::new(MapColumn {
                family,
                prefix,
                hide_prefix,
                keys: Codec::new(keys.data_type(), key_storage)?.without_null_literal(),
                values: Codec::new(values.data_type(), entry.storage)?,
            })))
        }
        (Target::Cells { .. }, _) => Err(Error::invalid(
            "a family or a prefix needs a MAP column; name a qualifier, \
             or write family:#unnamed for the empty one",
        )),
        (_, data_type @ (DataType::Int64 | DataType::Timestamp(..))) => {
            Codec::new(data_type, stored_as(Some(Encoding::Java))).map(Column::Timestamp)
        }
        _ => Err(Error::invalid(":timestamp needs BIGINT or TIMESTAMP")),
    }
}

fn row_marker(options: &mut Options) -> Result<Option<Selector>> {
    let Some(text) = options.take("hbase.row_marker") else {
        return Ok(None);
    };
    match Entry::parse(&text, true).map(|entry| entry.target) {
        Ok(Target::Cell { family, qualifier }) => Ok(Some(Selector {
            family,
            qualifiers: Qualifiers::Exact(qualifier),
        })),
        _ => Err(Error::invalid(format!(
            "option 'hbase.row_marker' is '{text}'; name one cell, as family:qualifier"
        ))),
    }
}

fn time_range(options: &mut Options) -> Result<Range<i64>> {
    let expected = "milliseconds since 1970, or a time such as 2024-05-01T12:00:00Z";
    let mut time = |key| {
        options.take_with(key, expected, |text| {
            let written = || string_to_datetime(&chrono::Utc, &text.to_uppercase()).ok();
            let millis = (text.parse().ok()).or_else(|| Some(written()?.timestamp_millis()));
            millis.filter(|millis| *millis >= 0)
        })
    };
    let start = time("hbase.time_from")?.unwrap_or(ScanSpec::ALL_TIME.start);
    let as_of = time("hbase.as_of")?.map(|time| time.saturating_add(1));
    let end = as_of.into_iter().chain(time("hbase.time_until")?).min();
    Some(start..end.unwrap_or(ScanSpec::ALL_TIME.end))
        .filter(|range| !range.is_empty())
        .ok_or_else(|| {
            Error::invalid(
                "the time range is empty; 'hbase.time_from' must lie before 'hbase.time_until' \
                 and 'hbase.as_of'",
            )
        })
}
