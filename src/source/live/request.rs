//! Turns a [`ScanSpec`] into the columns and stock filters that a server understands.

use std::sync::Arc;

use bytes::Bytes;

use crate::key::{prefix_end, successor};
use crate::source::{Comparison, FamilySelection, RowFilter, ScanSpec};

#[derive(Debug)]
pub(crate) struct ServerScan {
    /// Gives the selection, time range, versions and direction. Its other fields are lowered here.
    pub(crate) spec: Arc<ScanSpec>,
    /// Sorted, and never empty.
    pub(crate) columns: Vec<FamilyColumns>,
    pub(crate) filter: Option<ServerFilter>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FamilyColumns {
    pub(crate) family: Bytes,
    /// Empty for the whole family.
    pub(crate) qualifiers: Vec<Bytes>,
}

/// What a server's filters see in place of a value that lies in a MOB file: its length in four
/// bytes, which UTF-8 may read as fewer characters, and then the file's name.
pub(crate) const MOB_REFERENCE: &str = "^.{1,4}[0-9a-f]{72}";

/// HBase's stock filters, each named after its class.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ServerFilter {
    FirstKeyOnly,
    KeyOnly,
    /// Equal, with a binary comparator.
    Family(Bytes),
    /// Equal, with a binary comparator, or a binary prefix comparator.
    Qualifier {
        name: Bytes,
        prefix: bool,
    },
    /// A column range with no start. At this qualifier, it skips the rest of the row's family.
    ColumnsBelow(Bytes),
    /// On the latest version only.
    SingleColumnValue(Comparison),
    /// Passes a row whose latest version of this column matches [`MOB_REFERENCE`].
    MobReference {
        family: Bytes,
        qualifier: Bytes,
    },
    /// A filter list that must pass all; never empty.
    All(Vec<ServerFilter>),
    /// A filter list that must pass one; never empty.
    Any(Vec<ServerFilter>),
}

/// How to get rows that lack every selected column, which HBase would otherwise leave out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SparseRows {
    /// Cheaper for the server on narrow rows, but moves every cell.
    WholeFamilies,
    /// Moves the selected cells and each row's first.
    FirstCell,
}

impl ServerScan {
    /// Past this many selectors, testing each cell against them all costs more than sending it.
    const MAX_QUALIFIER_FILTERS: usize = 32;

    pub(crate) fn new(spec: Arc<ScanSpec>, sparse_rows: SparseRows) -> Self {
        use ServerFilter::*;
        let columns: Vec<_> = (spec.families().into_iter())
            .map(|family| FamilyColumns {
                qualifiers: named_qualifiers(&spec, &family),
                family,
            })
            .collect();
        let filter = if spec.selection.selectors().is_empty() {
            Some(All(vec![FirstKeyOnly, KeyOnly]))
        } else if let Some(filter) = &spec.filter {
            // Cell filters beside it could hide the tested columns.
            Some(or_mob_references(filter))
        } else if sparse_rows == SparseRows::FirstCell && Self::has_choice(&spec) {
            Some(selected_and_first_cells(&spec))
        } else {
            None
        };
        Self {
            spec,
            columns,
            filter,
        }
    }

    /// Whether the two ways of [`SparseRows`] differ for this scan.
    pub(crate) fn has_choice(spec: &ScanSpec) -> bool {
        let moves_unwanted_cells = |family: &Bytes| {
            named_qualifiers(spec, family).is_empty()
                && !spec.selection.family(family).is_some_and(is_whole)
        };
        (1..=Self::MAX_QUALIFIER_FILTERS).contains(&spec.selection.selectors().len())
            && spec.filter.is_none()
            && spec.families().iter().any(moves_unwanted_cells)
    }
}

fn is_whole(family: &FamilySelection) -> bool {
    family.prefixes.iter().any(|(prefix, _)| prefix.is_empty())
}

/// The qualifiers to name, or none if the whole family is needed.
fn named_qualifiers(spec: &ScanSpec, family: &Bytes) -> Vec<Bytes> {
    let selected = spec.selection.family(family);
    let nameable =
        selected.filter(|f| f.prefixes.is_empty() && !spec.row_families.contains(family));
    let mut names: Vec<_> = (nameable.iter().flat_map(|family| &family.exact))
        .map(|(name, _)| name.clone())
        .collect();
    names.dedup();
    names
}

fn selected_and_first_cells(spec: &ScanSpec) -> ServerFilter {
    use ServerFilter::*;
    let mut wanted = Vec::new();
    if !spec.row_families.is_empty() {
        wanted.push(FirstKeyOnly);
    }
    let families = spec.families();
    for family in families.iter().cloned() {
        match spec.selection.family(&family) {
            // Its first cell may be a blob, and only its key is needed.
            None => wanted.push(All(vec![FirstKeyOnly, Family(family), KeyOnly])),
            Some(selected) if is_whole(selected) => wanted.push(Family(family)),
            Some(selected) => {
                let qualifiers = qualifier_filters(selected);
                match qualifier_end(selected).filter(|_| families.len() == 1) {
                    Some(end) => wanted.push(All(vec![ColumnsBelow(end), any(qualifiers)])),
                    None => wanted.extend(qualifiers),
                }
            }
        }
    }
    Any(wanted)
}

fn qualifier_filters(selected: &FamilySelection) -> Vec<ServerFilter> {
    let filters = |names: &[(Bytes, usize)], prefix| {
        let names = names.iter().map(|(name, _)| name.clone());
        Vec::from_iter(names.map(|name| ServerFilter::Qualifier { name, prefix }))
    };
    [
        filters(&selected.exact, false),
        filters(&selected.prefixes, true),
    ]
    .concat()
}

/// The least qualifier above all that are selected.
///
/// A list of filters remembers its members' skips by a cell whose buffer may be reused between
/// calls. So only this skip is used, and only in one family, where it holds for any later cell.
fn qualifier_end(selected: &FamilySelection) -> Option<Bytes> {
    let exact = selected.exact.iter().map(|(name, _)| Some(successor(name)));
    let prefixes = selected.prefixes.iter().map(|(name, _)| prefix_end(name));
    exact
        .chain(prefixes)
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .max()
}

/// Each list costs the server time on every cell.
fn any(filters: Vec<ServerFilter>) -> ServerFilter {
    <[_; 1]>::try_from(filters).map_or_else(ServerFilter::Any, |[only]| only)
}

/// Any family may hold MOB values: a gateway never says which do, and a table can be altered.
fn or_mob_references(filter: &RowFilter) -> ServerFilter {
    let (mut passing, mut pending) = (vec![filter.into()], vec![filter]);
    while let Some(filter) = pending.pop() {
        match filter {
            RowFilter::All(filters) | RowFilter::Any(filters) => pending.extend(filters),
            RowFilter::Compare(test) => {
                let reference = ServerFilter::MobReference {
                    family: test.family.clone(),
                    qualifier: test.qualifier.clone(),
                };
                if !passing.contains(&reference) {
                    passing.push(reference);
                }
            }
        }
    }
    ServerFilter::Any(passing)
}

impl From<&RowFilter> for ServerFilter {
    fn from(filter: &RowFilter) -> Self {
        match filter {
            RowFilter::Compare(comparison) => Self::SingleColumnValue(comparison.clone()),
            RowFilter::All(filters) => Self::All(filters.iter().map(Self::from).collect()),
            RowFilter::Any(filters) => Self::Any(filters.iter().map(Self::from).collect()),
        }
    }
}
