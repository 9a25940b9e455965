//! How a scan shows in EXPLAIN.

use std::fmt;

use datafusion::physical_plan::{DisplayAs, DisplayFormatType};

use super::{HBaseScanExec, Sharing};

/// More splits than this are listed only by EXPLAIN ANALYZE VERBOSE and `hbase_splits`.
const LISTED_SPLITS: usize = 16;

impl DisplayAs for HBaseScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let scan = &self.run.scan;
        let splits = &scan.splits.splits;
        let mut facts = vec![
            format!("source={}", scan.source.describe()),
            scan.read.describe(),
            format!("partitions={}", splits.len()),
            format!("strategy={}", scan.settings.split_strategy),
            format!("rebalance={}", matches!(self.run.sharing, Sharing::Keys(_))),
        ];
        let lends = matches!(self.run.sharing, Sharing::Scanners(_));
        facts.extend(lends.then(|| "lend_scanners=true".into()));
        facts.extend(scan.limit.map(|rows| format!("limit={rows}")));
        if !scan.order.is_empty() {
            let order: Vec<_> = scan.order.iter().map(ToString::to_string).collect();
            facts.push(format!("order=[{}]", order.join(", ")));
        }
        if !scan.dynamic_filters.is_empty() {
            facts.push(format!("dynamic_keys={}", scan.dynamic_ranges()));
        }
        let listed = match format {
            DisplayFormatType::Verbose => splits.len(),
            _ => LISTED_SPLITS,
        };
        let described = splits.iter().zip(self.partition_reports()).take(listed);
        let mut described: Vec<_> = described
            .map(|(split, report)| match report.elapsed.is_zero() {
                true => split.ranges.to_string(),
                false => format!("{} {report}", split.ranges),
            })
            .collect();
        if splits.len() > listed {
            described.push(format!("{} more", splits.len() - listed));
        }
        facts.push(format!("splits={{{}}}", described.join("; ")));
        match format {
            DisplayFormatType::TreeRender => f.write_str(&facts.join("\n")),
            _ => write!(f, "HBaseScanExec: {}", facts.join(", ")),
        }
    }
}
