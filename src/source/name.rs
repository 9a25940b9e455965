use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// An HBase table's name. Shows as HBase writes it: `table`, or `namespace:table`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TableName {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl TableName {
    pub(crate) const DEFAULT_NAMESPACE: &str = "default";
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (namespace, name) = text
            .split_once(':')
            .unwrap_or((Self::DEFAULT_NAMESPACE, text));
        let is_legal = |part: &str, punctuation: &str| {
            (1..=255).contains(&part.len())
                && !part.starts_with(['.', '-'])
                && part
                    .chars()
                    .all(|c| c.is_alphanumeric() || punctuation.contains(c))
        };
        if !is_legal(namespace, "_") || !is_legal(name, "_-.") {
            return Err(Error::invalid(format!(
                "{text:?} is not an HBase table name; write name or namespace:name, \
                 with up to 255 letters, digits, '_', '-' and '.'"
            )));
        }
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            Self::DEFAULT_NAMESPACE => f.write_str(&self.name),
            namespace => write!(f, "{namespace}:{}", self.name),
        }
    }
}
