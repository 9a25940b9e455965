//! Tests against a real HBase, which they start themselves.
//!
//! Set `HBASE_SANDBOX` to the directory that `hbase-sql sandbox` prints to reuse a running one.

mod ballista;
mod faults;
mod queries;
mod sandbox;
mod scans;
mod security;
mod shell;
mod snapshots;
mod support;
mod sweep;
