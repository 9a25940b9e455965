//! The gateway's filter language. It is parsed as raw bytes, and its only escape doubles a quote.

use crate::source::live::request::{MOB_REFERENCE, ServerFilter};

pub(super) fn filter_string(filter: &ServerFilter) -> Vec<u8> {
    let list = |filters: &[ServerFilter], operator: &[u8]| {
        let parts: Vec<_> = filters.iter().map(filter_string).collect();
        [b"(", &parts.join(operator)[..], b")"].concat()
    };
    let call = |name: &str, arguments: &[&[u8]]| {
        [name.as_bytes(), b"(", &arguments.join(&b','), b")"].concat()
    };
    match filter {
        ServerFilter::FirstKeyOnly => call("FirstKeyOnlyFilter", &[]),
        ServerFilter::KeyOnly => call("KeyOnlyFilter", &[]),
        ServerFilter::Family(name) => call("FamilyFilter", &[b"=", &comparator(name, false)]),
        ServerFilter::Qualifier { name, prefix } => {
            call("QualifierFilter", &[b"=", &comparator(name, *prefix)])
        }
        ServerFilter::ColumnsBelow(end) => call(
            "ColumnRangeFilter",
            &[b"''", b"true", &quoted(end), b"false"],
        ),
        ServerFilter::SingleColumnValue(test) => call(
            "SingleColumnValueFilter",
            &[
                &quoted(&test.family),
                &quoted(&test.qualifier),
                test.op.symbol().as_bytes(),
                &comparator(&test.value, test.prefix),
                (!test.keep_missing).to_string().as_bytes(),
                b"true",
            ],
        ),
        ServerFilter::MobReference { family, qualifier } => call(
            "SingleColumnValueFilter",
            &[
                &quoted(family),
                &quoted(qualifier),
                b"=",
                &quoted(format!("regexstring:{MOB_REFERENCE}").as_bytes()),
                b"true",
                b"true",
            ],
        ),
        ServerFilter::All(filters) => list(filters, b" AND "),
        ServerFilter::Any(filters) => list(filters, b" OR "),
    }
}

fn comparator(value: &[u8], prefix: bool) -> Vec<u8> {
    let kind = if prefix { "binaryprefix:" } else { "binary:" };
    quoted(&[kind.as_bytes(), value].concat())
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = text.split(|byte| *byte == b'\'').collect();
    [b"'", &parts.join(&b"''"[..])[..], b"'"].concat()
}
