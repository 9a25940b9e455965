//! One list of queries, run over every source and compared with the same query on a MemTable.

mod cells;
mod differential;
mod dynamic_filters;
mod encodings;
mod filters;
mod fixture;
mod insert;
mod java;
mod nulls;
mod phoenix;
mod provider;
pub mod session;
mod tpch;
