//! Carries an error's kind and message to the client. Ballista sends only its `Debug` text,
//! wrapped and quoted several times over.

use std::fmt;

use ballista_core::error::BallistaError;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};

const MARK: &str = "[hbase-error:";

#[derive(Serialize, Deserialize, thiserror::Error)]
#[error("{self:?}")]
struct Carried {
    /// Absent for DataFusion's own errors.
    kind: Option<ErrorKind>,
    message: String,
    is_spoiled: bool,
}

impl Carried {
    fn within(error: &DataFusionError) -> Option<Self> {
        let text = error.to_string();
        // The last mark is ours, whatever the message quotes.
        let (encoded, _) = text.rsplit_once(MARK)?.1.split_once(']')?;
        serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok()
    }
}

impl fmt::Debug for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_vec(self).map_err(|_| fmt::Error)?;
        write!(
            f,
            "{} {MARK}{}]",
            self.message,
            BASE64_STANDARD.encode(json)
        )
    }
}

/// The reason of a failed job that the client should submit again.
pub(super) fn spoiled() -> String {
    let message = "each time the query ran, an executor was lost or could not fetch another's \
                   rows; check their logs, and that they reach each other";
    let carried = Carried {
        kind: Some(ErrorKind::Unavailable),
        message: message.into(),
        is_spoiled: true,
    };
    carried.to_string()
}

pub(super) fn is_spoiled(error: &DataFusionError) -> bool {
    Carried::within(error).is_some_and(|carried| carried.is_spoiled)
}

/// Leaves alone the errors after which Ballista runs a task again.
pub(super) fn pack(error: DataFusionError, place: &str) -> DataFusionError {
    let ours = match error.find_root() {
        DataFusionError::IoError(_) => return error,
        DataFusionError::External(cause) if cause.is::<BallistaError>() => return error,
        DataFusionError::External(cause) => cause.downcast_ref::<Error>(),
        _ => None,
    };
    let message = ours.map_or_else(|| error.strip_backtrace(), Error::to_string);
    DataFusionError::External(Box::new(Carried {
        kind: ours.map(Error::kind),
        message: format!("on {place}: {message}"),
        is_spoiled: false,
    }))
}

pub(super) fn unpack(error: DataFusionError) -> DataFusionError {
    if let Some(Carried { kind, message, .. }) = Carried::within(&error) {
        return match kind {
            Some(kind) => Error::new(kind, message).into(),
            None => DataFusionError::External(message.into()),
        };
    }
    let failed_job = match error.find_root() {
        DataFusionError::Execution(text) if text.starts_with("Job ") => Some(text),
        _ => None,
    };
    let message = match failed_job {
        Some(text) if text.contains("Os { code") => {
            "an executor cannot use its files; check that its --work-dir has room"
        }
        Some(_) => return error,
        None => "the cluster gave no result; check that its scheduler and executors run",
    };
    Error::new(ErrorKind::Unavailable, message)
        .caused_by(error)
        .into()
}
