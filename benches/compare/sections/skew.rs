//! Uneven keys and regions, over the slow link.

use super::live::server_load;
use crate::Result;
use crate::bench::{Bench, Case, Route};
use crate::contender::{Contender, Timing};
use crate::data::{Keys, Work};
use crate::ours::{Interface, Ours};
use crate::peers::{JavaScan, Splits};
use crate::report::Report;
use crate::report::Target::{self, AtLeast};

const WORKERS: usize = 16;

pub fn tuned(bench: &Bench, report: &mut Report) -> Result<()> {
    key_shapes(bench, report, &Keys::TUNED)?;
    let data = bench.medium().keys(Keys::Tenants).uneven_regions();
    let case = Case::new(data, Route::Slow, Work::Sum);
    let timings = race(
        bench,
        &case,
        &[ours(WORKERS)],
        &Splits::best(bench, &data, WORKERS)?,
    )?;
    let measure = "16 uneven regions: speed over the best TableInputFormat";
    report.target(measure, timings[0].lead_over(&timings[1..]), AtLeast(2.0));
    report.timings(&case, &timings);
    report.chart(&case, &timings);
    Ok(())
}

pub fn held_out(bench: &Bench, report: &mut Report) -> Result<()> {
    key_shapes(bench, report, &Keys::HELD_OUT)
}

fn key_shapes(bench: &Bench, report: &mut Report, shapes: &[Keys]) -> Result<()> {
    for &keys in shapes {
        let case = Case::new(bench.medium().keys(keys), Route::Slow, Work::Sum);
        let timings = race(
            bench,
            &case,
            &[
                ours(WORKERS),
                ours(1),
                ours(WORKERS).through(Interface::Ballista),
            ],
            &Splits::best(bench, &case.data, WORKERS)?,
        )?;
        // Random keys are not skewed: arithmetic on the bounds divides them perfectly.
        let lead = if keys == Keys::Random {
            Target::None
        } else {
            AtLeast(2.0)
        };
        let (over_java, over_one) = (
            timings[0].lead_over(&timings[3..]),
            timings[0].lead_over(&timings[1..2]),
        );
        report.target(
            format!("{keys:?}: speed over the best TableInputFormat"),
            over_java,
            lead,
        );
        report.target(
            format!("{keys:?}: speed over one partition"),
            over_one,
            AtLeast(12.0),
        );
        report.target(
            format!("{keys:?}: Ballista's speed over the best TableInputFormat"),
            timings[2].lead_over(&timings[3..]),
            lead,
        );
        server_load(
            report,
            &format!("{keys:?}: rows scanned over rows in range"),
            &case,
            &timings[0],
        );
        report.timings(&case, &timings);
        report.chart(&case, &timings);
    }
    Ok(())
}

pub fn tiny_regions(bench: &Bench, report: &mut Report) -> Result<()> {
    let case = Case::new(bench.medium().tiny_regions(500), Route::Slow, Work::Sum);
    let timings = race(
        bench,
        &case,
        &[ours(WORKERS)],
        &[Splits::Stock, Splits::Autobalance, Splits::KeyPass],
    )?;
    report.target(
        "Speed over the best Java setting",
        timings[0].lead_over(&timings[1..]),
        AtLeast(1.0),
    );
    report.timings(&case, &timings);
    Ok(())
}

fn ours(workers: usize) -> Ours {
    Ours::native().workers(workers)
}

/// Each of ours, then Java under each of these settings.
fn race(bench: &Bench, case: &Case, ours: &[Ours], settings: &[Splits]) -> Result<Vec<Timing>> {
    let peers: Vec<_> = settings
        .iter()
        .map(|&splits| JavaScan::new(splits, WORKERS))
        .collect();
    let mut contenders: Vec<&dyn Contender> = ours.iter().map(|ours| ours as _).collect();
    contenders.extend(peers.iter().map(|peer| peer as &dyn Contender));
    bench.race(case, &contenders)
}
