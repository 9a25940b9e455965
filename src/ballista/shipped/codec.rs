//! Writes our tables and scans into Ballista's plans, and reads them back.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::catalog::TableProvider;
use datafusion::common::{TableReference, not_impl_err};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Extension, LogicalPlan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use lru::LruCache;
use parking_lot::Mutex;

use super::FenceExec;
use super::definition::{self, Definition};
use super::scan::{Encoded, ShippedScanExec};
use super::table::ShippedTable;
use crate::ballista::failure;
use crate::options::Options;
use crate::table::HBaseTable;

/// No protobuf message starts with a zero, so none of Ballista's operators is taken for ours.
const SCAN: &[u8] = b"\0hbase";
const FENCE: &[u8] = b"\0fence";
const KEPT_TABLES: NonZeroUsize = NonZeroUsize::new(32).unwrap();

pub(in crate::ballista) struct Codec {
    own: Options,
    /// Keeping a table keeps its connections, and what planning learnt of its sizes.
    tables: Mutex<LruCache<Definition, Arc<HBaseTable>>>,
    ballista: BallistaPhysicalExtensionCodec,
}

impl Codec {
    /// The tables that it decodes use this process's `own` credentials.
    pub(in crate::ballista) fn new(own: Options) -> Arc<Self> {
        Arc::new(Self {
            own,
            tables: Mutex::new(LruCache::new(KEPT_TABLES)),
            ballista: BallistaPhysicalExtensionCodec::default(),
        })
    }

    fn table(&self, definition: &Definition) -> Result<Arc<HBaseTable>> {
        let make = || definition.table(&self.own).map(Arc::new);
        self.tables
            .lock()
            .try_get_or_insert_ref(definition, make)
            .cloned()
    }
}

impl fmt::Debug for Codec {
    // The options hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codec").finish_non_exhaustive()
    }
}

impl LogicalExtensionCodec for Codec {
    fn try_encode(&self, node: &Extension, _: &mut Vec<u8>) -> Result<()> {
        not_impl_err!("the cluster does not know {}", node.node.name())
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        not_impl_err!("the cluster knows no extension of a logical plan")
    }

    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        provider: Arc<dyn TableProvider>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        match provider.downcast_ref::<HBaseTable>() {
            Some(table) => definition::write(&Definition::of(table)?, bytes),
            None => not_impl_err!("'{name}' is not an HBase table"),
        }
    }

    fn try_decode_table_provider(
        &self,
        bytes: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        let definition = definition::read(bytes).map_err(|e| failure::pack(e, "the scheduler"))?;
        let table = self.table(&definition)?;
        Ok(Arc::new(ShippedTable { definition, table }))
    }
}

impl PhysicalExtensionCodec for Codec {
    /// A plain `HBaseScanExec`, which every task would read whole, is refused as unknown.
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if node.is::<FenceExec>() {
            bytes.extend(FENCE);
            return Ok(());
        }
        let Some(scan) = node.downcast_ref::<ShippedScanExec>() else {
            return self.ballista.try_encode(node, bytes, converter);
        };
        bytes.extend(SCAN);
        definition::write(&scan.encoded()?, bytes)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        children: &[Arc<dyn ExecutionPlan>],
        task: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let (FENCE, [input]) = (bytes, children) {
            return Ok(Arc::new(FenceExec(input.clone())));
        }
        let Some(bytes) = bytes.strip_prefix(SCAN) else {
            return self.ballista.try_decode(bytes, children, task, converter);
        };
        let scan: Encoded = definition::read(bytes)?;
        let table = self.table(&scan.request.definition)?;
        scan.decode(&table, children, task)
    }
}
