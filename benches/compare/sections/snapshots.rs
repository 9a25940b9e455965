//! Scans of a snapshot's files.

use std::path::Path;
use std::time::Duration;

use datafusion_hbase::sandbox::{Link, Proxy, S3Server};
use datafusion_hbase::sweep::duration;

use super::cost::peak;
use crate::Result;
use crate::bench::{Bench, Case, Route};
use crate::contender::Timing;
use crate::data::{Data, Keys, Shape, Work};
use crate::ours::{Ours, Via};
use crate::peers::{JavaScan, Phoenix, Request};
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{Report, mib};

/// The default cap on a scan's memory.
const BUDGET_MIB: f64 = 256.0;

pub fn scanner(bench: &Bench, request: Request) -> JavaScan {
    JavaScan {
        snapshot: true,
        ..JavaScan::even(bench, request)
    }
}

pub fn scans(bench: &Bench, report: &mut Report) -> Result<()> {
    let ours = Ours::via(Via::Snapshot);
    let (column, whole) = (
        scanner(bench, Request::Column),
        scanner(bench, Request::WholeRows),
    );
    let live = JavaScan::even(bench, Request::Column);
    let shapes = [
        (bench.large(), 5.0, 10.0),
        (bench.medium().shape(Shape::Wide), 4.0, 7.0),
    ];
    for (data, over_scanner, over_live) in shapes {
        let name = format!("{:?} rows", data.shape);
        let case = Case::new(data, Route::Direct, Work::Sum);
        let mut timings = bench.race(&case, &[&ours, &column, &whole, &live])?;
        let lead = timings[0].lead_over(&timings[1..3]);
        report.target(
            format!("{name}: speed over TableSnapshotScanner"),
            lead,
            AtLeast(over_scanner),
        );
        let lead = timings[0].lead_over(&timings[3..]);
        report.target(
            format!("{name}: speed over the best live Java scan"),
            lead,
            AtLeast(over_live),
        );
        if data.shape == Shape::Narrow {
            timings.extend(bench.race(&case, &[&Phoenix])?);
            report.target(
                format!("{name}: speed over Phoenix"),
                timings[0].lead_over(&timings[4..]),
                AtLeast(10.0),
            );
        }
        report.timings(&case, &timings);
        report.chart(&case, &timings);

        // Decompression costs the same whatever is asked, so Java keeps its faster request.
        let faster = if timings[1].seconds() <= timings[2].seconds() {
            &column
        } else {
            &whole
        };
        let variants = [
            ("every column", data, Work::EveryColumn, &whole),
            (
                "Snappy",
                Data {
                    compression: "SNAPPY",
                    ..data
                },
                Work::Sum,
                faster,
            ),
            (
                "zstd",
                Data {
                    compression: "ZSTD",
                    ..data
                },
                Work::Sum,
                faster,
            ),
        ];
        for (variant, data, work, java) in variants {
            let case = Case::new(data, Route::Direct, work);
            let timings = bench.race(&case, &[&ours, java])?;
            let measure = format!("{name}, {variant}: speed over TableSnapshotScanner");
            report.target(measure, timings[0].lead_over(&timings[1..]), AtLeast(3.0));
            report.timings(&case, &timings);
        }
    }
    Ok(())
}

pub fn splits(bench: &Bench, report: &mut Report) -> Result<()> {
    let ours = Ours::via(Via::Snapshot)
        .workers(16)
        .with("not rebalanced", "SET hbase.rebalance = false");
    let mut rows = Vec::new();
    for keys in Keys::TUNED {
        let case = Case::new(bench.large().keys(keys), Route::Direct, Work::Sum);
        // A new process has no index cached, so it pays for planning in full.
        let timing = &bench.race(&case, &[&ours.clone().isolated()])?[0];
        let planning = timing.median(|sample| sample.planning_seconds);
        report.target(
            format!("{keys:?}: largest split over the mean"),
            timing.median(|sample| sample.imbalance),
            AtMost(1.1),
        );
        report.target(
            format!("{keys:?}: planning over scanning"),
            planning / (timing.seconds() - planning),
            AtMost(0.05),
        );
        let splits = timing.median(|sample| sample.splits as f64);
        rows.push(vec![
            case.data.describe(),
            splits.to_string(),
            duration(planning),
            duration(timing.seconds()),
        ]);
    }
    report.table(
        "The first query of a process",
        &["", "Splits", "Planning", "In all"],
        rows,
    );
    Ok(())
}

pub fn s3(bench: &Bench, report: &mut Report) -> Result<()> {
    let case = Case::new(bench.large(), Route::Direct, Work::Sum);
    bench.load(&case.data)?;
    let (server, name) = (S3Server::start()?, case.data.name());
    let upload = |path: String| {
        server.upload(
            &Path::new(bench.sandbox.root()).join(&path),
            &format!("root/{path}"),
        )
    };
    upload(format!("data/default/{name}"))?;
    let location = upload(format!(".hbase-snapshot/{name}"))?;

    // Both cross a proxy, so that only the delay differs.
    let (near, far) = (
        Proxy::start(server.address())?,
        Proxy::start(server.address())?,
    );
    far.set_link(Link {
        round_trip: Duration::from_millis(30),
        bytes_per_second: None,
    });
    let via = |name, proxy: &Proxy| {
        Ours::via(Via::Elsewhere(name, location.clone())).options(server.options(proxy.address()))
    };
    let timings = bench.race(
        &case,
        &[&via("S3", &near), &via("S3, 30 ms away (simulated)", &far)],
    )?;
    if far.traffic().reply_bytes < case.data.rows {
        return Err("the scan did not cross the delayed link".into());
    }
    report.target(
        "Time with 30 ms of delay over time with none",
        timings[0].lead_over(&timings[1..]),
        AtMost(1.3),
    );
    report.timings(&case, &timings);
    Ok(())
}

pub fn growth(bench: &Bench, report: &mut Report) -> Result<()> {
    let ours = Ours::via(Via::Snapshot).isolated();
    let tables = [
        bench.small(),
        bench.large(),
        Data {
            files: 50,
            ..bench.large()
        },
    ];
    let mut timings: Vec<Timing> = Vec::new();
    for data in tables {
        timings.extend(bench.race(&Case::new(data, Route::Direct, Work::Sum), &[&ours])?);
    }
    let per_row = |index: usize| timings[index].seconds() / tables[index].rows as f64;
    for (name, index) in [("Ten times the rows", 1), ("50 files rather than 5", 2)] {
        report.target(
            format!("{name}: growth of the time per cell"),
            per_row(index) / per_row(index - 1),
            AtMost(2.0),
        );
        report.target(
            format!("{name}: peak memory of the process, MiB"),
            peak(&timings[index]),
            AtMost(BUDGET_MIB),
        );
    }
    let row = |(data, timing): (&Data, &Timing)| {
        vec![
            data.describe(),
            duration(timing.seconds()),
            mib(peak(timing)),
        ]
    };
    report.table(
        "In a process of its own",
        &["", "Median", "Peak memory"],
        tables.iter().zip(&timings).map(row),
    );
    Ok(())
}
