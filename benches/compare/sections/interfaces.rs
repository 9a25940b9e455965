//! Each kind of query, through each interface.

use datafusion_hbase::sweep::duration;

use super::snapshots::scanner;
use crate::Result;
use crate::bench::{Bench, Case, Route};
use crate::contender::{Contender, Timing};
use crate::data::{Data, Keys, Shape, Work, grouped};
use crate::ours::{Interface, Ours, Via};
use crate::peers::{JavaScan, Phoenix, Request, Splits};
use crate::report::{Report, Target};

const INTERFACES: [Interface; 4] = [
    Interface::Rust,
    Interface::Shell,
    Interface::Python,
    Interface::Ballista,
];
const WORKERS: usize = 16;
/// Start-up and scheduling are fixed costs, so ratios are taken of queries that last this long.
const LONG_SECONDS: f64 = 0.3;

struct Workload {
    name: &'static str,
    case: Case,
    ours: Ours,
    peer: Option<Box<dyn Contender>>,
}

pub fn usual(bench: &Bench, report: &mut Report) -> Result<()> {
    compare(bench, report, 1)
}

pub fn tenfold(bench: &Bench, report: &mut Report) -> Result<()> {
    compare(bench, report, 10)
}

fn workloads(bench: &Bench, scale: u64) -> Result<Vec<Workload>> {
    let [medium, large] = [bench.medium(), bench.large()].map(|data| Data::new(data.rows * scale));
    let (wide, skewed) = (medium.shape(Shape::Wide), medium.keys(Keys::Tenants));
    let (live, snapshot) = (Ours::native(), Ours::via(Via::Snapshot));
    let work = |data, work| Case::new(data, Route::Direct, work);
    let query = |data, sql: &str| Case::query(data, Route::Direct, sql);
    let peer = |java: JavaScan| Some(Box::new(java) as Box<dyn Contender>);
    let phoenix = || Some(Box::new(Phoenix) as Box<dyn Contender>);
    let look_up = |count: u64| -> Result<Case> {
        let keys = bench.keys(&large, (0..count).map(|index| index * (large.rows / count)))?;
        Ok(query(
            large,
            &format!(
                "SELECT count(b), sum(b) FROM t WHERE id IN ({})",
                keys.join(", ")
            ),
        ))
    };
    let best_splits = Splits::best(bench, &skewed, WORKERS)?[0];
    let filter = "SELECT count(*), sum(a) FROM t WHERE b BETWEEN 0 AND 9999";
    let groups = "SELECT c, count(*), sum(b) FROM t GROUP BY c ORDER BY c LIMIT 1";
    let many_groups = "SELECT b, count(*) AS n FROM t GROUP BY b ORDER BY n DESC, b LIMIT 1";
    let join = "SELECT count(*), sum(y.b) FROM t x JOIN t y ON x.id = y.id WHERE x.a < 10000";
    #[rustfmt::skip]
    let workloads = [
        ("Live: sum", work(medium, Work::Sum), &live, peer(JavaScan::even(bench, Request::Column))),
        ("Live: wide rows, counted", work(wide, Work::CountAndSum), &live, peer(JavaScan::even(bench, Request::RangeFilter))),
        ("Live: 1% filter", query(medium, filter), &live, phoenix()),
        ("Live: skewed keys, 16 workers, slow link", Case::new(skewed, Route::Slow, Work::Sum), &live.clone().workers(WORKERS), peer(JavaScan::new(best_splits, WORKERS))),
        ("Live: one key", look_up(1)?, &live, None),
        ("Live: 1,000 keys", look_up(1000)?, &live, None),
        ("Snapshot: sum", work(large, Work::Sum), &snapshot, peer(scanner(bench, Request::Column))),
        ("Snapshot: every column", work(large, Work::EveryColumn), &snapshot, peer(scanner(bench, Request::WholeRows))),
        ("Snapshot: a few groups", query(large, groups), &snapshot, None),
        ("Snapshot: a million groups", query(large, many_groups), &snapshot, None),
        ("Snapshot: joined to 1% of itself", query(large, join), &snapshot, None),
    ];
    let workload = |(name, case, ours, peer): (_, _, &Ours, _)| Workload {
        name,
        case,
        ours: ours.clone(),
        peer,
    };
    Ok(workloads.map(workload).into())
}

fn compare(bench: &Bench, report: &mut Report, scale: u64) -> Result<()> {
    let (mut rows, mut races) = (Vec::new(), Vec::new());
    for Workload {
        name,
        case,
        ours,
        peer,
    } in workloads(bench, scale)?
    {
        // Whoever came first would otherwise read the files from the disk.
        bench.load(&case.data)?;
        let cache = Case::new(case.data, Route::Direct, Work::Sum);
        Ours::via(Via::Snapshot).prepare(bench, &cache)?()?;

        let ours = INTERFACES.map(|interface| ours.clone().through(interface));
        let mut contenders = Vec::from_iter(ours.iter().map(|ours| ours as &dyn Contender));
        contenders.extend(peer.as_deref());
        let timings = bench.race(&case, &contenders)?;
        let mut row = vec![name.to_owned(), grouped(case.data.rows)];
        row.extend(timings[..4].iter().map(|timing| duration(timing.seconds())));
        let peer = timings.get(4).filter(|peer| !peer.samples.is_empty());
        row.push(
            peer.map(|peer| duration(peer.seconds()))
                .unwrap_or_default(),
        );
        row.push(peer.map(|peer| peer.label.clone()).unwrap_or_default());
        rows.push(row);
        races.push((name, timings));
    }
    for (name, timings) in races.iter().filter(|(_, timings)| timings.len() > 4) {
        let lead = timings[0].lead_over(&timings[4..]);
        report.target(
            format!("{name}: Rust's speed over the peer's"),
            lead,
            Target::AtLeast(2.0),
        );
    }
    races.retain(|(_, timings)| timings[0].seconds() >= LONG_SECONDS);
    for (index, interface) in INTERFACES.iter().enumerate().skip(1) {
        let ratio = |timings: &[Timing]| timings[index].seconds() / timings[0].seconds();
        if let Some((name, worst)) = races
            .iter()
            .max_by(|a, b| ratio(&a.1).total_cmp(&ratio(&b.1)))
        {
            report.target(
                format!("{interface:?}: time over Rust's, at worst ({name})"),
                ratio(worst),
                Target::None,
            );
        }
    }
    let header = [
        "", "Rows", "Rust", "Shell", "Python", "Ballista", "Peer", "",
    ];
    report.table("The median time of each", &header, rows);
    Ok(())
}
