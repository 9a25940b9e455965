//! The sections, in the order in which they run. To add one, write a function and list it here.

mod cost;
mod encodings;
mod front_ends;
mod insert;
mod interfaces;
mod live;
mod push_down;
mod scaling;
mod security;
mod skew;
mod snapshots;

use crate::Result;
use crate::bench::Bench;
use crate::report::Report;

pub struct Section {
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(&Bench, &mut Report) -> Result<()>,
}

const fn section(
    name: &'static str,
    title: &'static str,
    run: fn(&Bench, &mut Report) -> Result<()>,
) -> Section {
    Section { name, title, run }
}

#[rustfmt::skip]
pub const SECTIONS: &[Section] = &[
    section("one-region", "One large region", live::one_region),
    section("slow-link", "One large region over the slow link", live::slow_link),
    section("even", "Evenly spread keys, in each shape of row", live::even),
    section("transports", "Native RPC and Thrift", live::transports),
    section("client-cost", "CPU and memory of the client", cost::client),
    section("phoenix", "SQL against Phoenix", live::phoenix),
    section("skew", "Skewed keys over the slow link", skew::tuned),
    section("held-out", "Key shapes that played no part in tuning", skew::held_out),
    section("snapshot", "Snapshots", snapshots::scans),
    section("snapshot-splits", "Splits of a snapshot", snapshots::splits),
    section("snapshot-s3", "Snapshots on S3", snapshots::s3),
    section("snapshot-growth", "Larger snapshots, and more files", snapshots::growth),
    section("lookups", "Key lookups and LIMIT", cost::lookups),
    section("key-lists", "A thousand keys, by IN and by join", push_down::key_lists),
    section("value-filter", "A filter on a value", push_down::value_filter),
    section("encodings", "Encodings and key layouts", encodings::layouts),
    section("python", "From Python", front_ends::python),
    section("interfaces", "Rust, the shell, Python and Ballista", interfaces::usual),
    section("interfaces-10x", "The same, with ten times the rows", interfaces::tenfold),
    section("one-shot", "A lookup from a new process", front_ends::one_shot),
    section("memory", "Memory of a live scan", cost::memory),
    section("scaling", "Strategies and partition counts", scaling::direct),
    section("scaling-slow", "Strategies and partition counts over the slow link", scaling::slow),
    section("tiny-regions", "Many tiny regions over the slow link", skew::tiny_regions),
    section("planning", "The cost of planning", cost::planning),
    section("insert", "INSERT", insert::insert),
    section("security", "Kerberos and TLS", security::scans),
];
