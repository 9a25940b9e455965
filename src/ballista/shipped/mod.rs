//! Tables and scans as they travel from the client to the scheduler, and on to the executors.

mod codec;
mod definition;
mod fence;
mod scan;
mod source;
mod table;

pub(super) use codec::Codec;
pub(super) use fence::FenceExec;
