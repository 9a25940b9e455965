//! Tables and scans as they travel from the client to the scheduler, and on to the executors.

mod codec;
mod definition;
mod scan;
mod source;
mod table;
mod unsized_input;

pub(super) use codec::Codec;
pub(super) use unsized_input::UnsizedExec;
