//! All that another process needs to know of a table. It holds no credentials.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::error::{DataFusionError, Result};
use datafusion_proto::protobuf;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::source::{LazySource, SourceFacts};
use crate::error::Error;
use crate::mapping::Mapping;
use crate::options::Options;
use crate::table::HBaseTable;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Definition {
    source: SourceFacts,
    families: Vec<Bytes>,
    columns: Columns,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Columns {
    Mapped {
        schema: Vec<u8>,
        options: BTreeMap<String, String>,
    },
    Versions(u32, Range<i64>),
}

impl Definition {
    pub(super) fn of(table: &HBaseTable) -> Result<Self> {
        let mapping = &table.planner.mapping;
        let columns = match mapping.versions {
            Some(versions) => Columns::Versions(versions, mapping.time_range.clone()),
            None => Columns::Mapped {
                schema: protobuf::Schema::try_from(mapping.schema().as_ref())?.encode_to_vec(),
                options: mapping.options.clone(),
            },
        };
        Ok(Self {
            source: SourceFacts::of(table.source.as_ref()),
            families: table.planner.table_families.clone(),
            columns,
        })
    }

    /// Connects on first use, with this process's `own` options.
    pub(super) fn table(&self, own: &Options) -> Result<HBaseTable> {
        let mapping = match &self.columns {
            Columns::Versions(versions, times) => Mapping::of_versions(*versions, times.clone())?,
            Columns::Mapped { schema, options } => {
                let schema = protobuf::Schema::decode(&schema[..]).map_err(garbled)?;
                let mut options = options.clone().into_iter().collect();
                Mapping::new(Arc::new(Schema::try_from(&schema)?), &mut options)?
            }
        };
        let source = Arc::new(LazySource::new(self.source.clone(), own));
        Ok(HBaseTable::unchecked(
            source,
            mapping,
            self.families.clone(),
        ))
    }
}

/// Each process plans a scan's reads anew, so all must have one version.
pub(super) fn write(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<()> {
    bytes.extend(VERSION.as_bytes());
    bytes.push(b' ');
    serde_json::to_writer(bytes, value).map_err(garbled)
}

pub(super) fn read<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let json = (bytes.strip_prefix(VERSION.as_bytes())).and_then(|rest| rest.strip_prefix(b" "));
    let json = json.ok_or_else(|| {
        Error::unsupported(format!(
            "the plan is not of datafusion-hbase {VERSION}; run one version on the client, \
             the scheduler and the executors"
        ))
    })?;
    serde_json::from_slice(json).map_err(garbled)
}

fn garbled(cause: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    Error::corrupt("a plan's HBase scan is garbled")
        .caused_by(cause)
        .into()
}
