//! The Python package and the command line.

use crate::Result;
use crate::bench::{Bench, Case, Route};
use crate::contender::{Contender, Runner};
use crate::data::{Keys, Work};
use crate::front_ends;
use crate::ours::{Interface, Ours, Via};
use crate::peers;
use crate::report::Report;
use crate::report::Target::{AtLeast, AtMost};

pub fn python(bench: &Bench, report: &mut Report) -> Result<()> {
    for (data, snapshot) in [
        (bench.medium(), false),
        (bench.medium().keys(Keys::Tenants), false),
        (bench.large(), true),
    ] {
        let case = Case::new(data, Route::Direct, Work::Sum);
        let (via, source) = match snapshot {
            true => (Via::Snapshot, "snapshot"),
            false => (Via::Native, "live"),
        };
        let rust = Ours::via(via);
        let timings = bench.race(&case, &[&rust, &rust.clone().through(Interface::Python)])?;
        report.timings(&case, &timings);
        report.target(
            format!(
                "Python's time over Rust's, {source}, {}",
                data.keys.describe()
            ),
            timings[1].seconds() / timings[0].seconds(),
            AtMost(1.1),
        );
    }

    let case = Case::query(bench.medium(), Route::Direct, "SELECT * FROM t");
    let [live, snapshot] =
        [Via::Native, Via::Snapshot].map(|via| Ours::via(via).through(Interface::Pandas));
    let timings = bench.race(&case, &[&live, &snapshot, &HappybaseFrame])?;
    report.timings(&case, &timings);
    for (timing, source, least) in [(&timings[0], "live", 5.0), (&timings[1], "snapshot", 30.0)] {
        let measure = format!("Loading a DataFrame, {source}: lead over happybase");
        report.target(measure, timing.lead_over(&timings[2..]), AtLeast(least));
    }
    Ok(())
}

pub fn one_shot(bench: &Bench, report: &mut Report) -> Result<()> {
    let data = bench.medium().keys(Keys::Sequential);
    let (table, key) = (data.name(), "user0000000042");
    let lookup =
        format!("SELECT hbase_decode(f['b'], 'BIGINT', 'b') FROM {table} WHERE row_key = '{key}'");
    let url = bench.sandbox.zookeeper_url();
    let binary = env!("CARGO_BIN_EXE_hbase-sql");
    let ours = [binary, &url, "--no-init", "--format=csv", "-c", &lookup];
    let mut java = peers::call(&bench.java, "OneShot.command", &[])?;
    java.extend([url.trim_start_matches("hbase+zk://"), &table, key].map(String::from));

    let case = Case::query(data, Route::Direct, "one key, process start included");
    let ours = OneShot("hbase-sql -c", ours.map(String::from).into());
    let timings = bench.race(&case, &[&ours, &OneShot("A Java program", java)])?;
    report.timings(&case, &timings);
    let lead = timings[0].lead_over(&timings[1..]);
    report.target("Lead over a one-shot Java client", lead, AtLeast(10.0));
    Ok(())
}

/// Loads a DataFrame.
#[derive(Debug)]
struct HappybaseFrame;

impl Contender for HappybaseFrame {
    fn label(&self) -> String {
        "happybase, a process for each core".to_owned()
    }

    fn prepare<'a>(&'a self, bench: &'a Bench, case: &'a Case) -> Result<Runner<'a>> {
        bench.warm_up(
            case,
            &Ours::via(Via::Thrift),
            &format!("Thrift {}", case.sql),
        )?;
        let port = bench.sandbox.gateway().port().to_string();
        front_ends::python(&[
            "happybase".into(),
            port,
            case.data.name(),
            bench.threads.to_string(),
        ])
    }
}

/// A label, and a command whose last line is the answer.
#[derive(Debug)]
struct OneShot(&'static str, Vec<String>);

impl Contender for OneShot {
    fn label(&self) -> String {
        self.0.to_owned()
    }

    fn is_ours(&self) -> bool {
        self.0.starts_with("hbase-sql")
    }

    fn prepare<'a>(&'a self, _: &'a Bench, _: &'a Case) -> Result<Runner<'a>> {
        let mut run = front_ends::process(self.1.clone());
        // Brings its files into the page cache.
        run()?;
        Ok(run)
    }
}
