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
const SPOILED: &str = "each time the query ran, an executor was lost or unreachable; check their logs and the network";

#[derive(Serialize, Deserialize, thiserror::Error)]
#[error("{self:?}")]
struct Carried {
    /// Absent for DataFusion's own errors.
    kind: Option<ErrorKind>,
    message: String,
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
    let error = Error::new(ErrorKind::Unavailable, SPOILED);
    pack(error.into(), "the scheduler").to_string()
}

pub(super) fn is_spoiled(error: &DataFusionError) -> bool {
    error.to_string().ends_with(SPOILED)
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
    }))
}

pub(super) fn unpack(error: DataFusionError) -> DataFusionError {
    let find = |text: String| {
        // The last mark is ours, whatever the message quotes.
        let (encoded, _) = text.rsplit_once(MARK)?.1.split_once(']')?;
        serde_json::from_slice::<Carried>(&BASE64_STANDARD.decode(encoded).ok()?).ok()
    };
    match find(error.to_string()) {
        Some(Carried {
            kind: Some(kind),
            message,
        }) => Error::new(kind, message).into(),
        Some(Carried { message, .. }) => DataFusionError::External(message.into()),
        None if error.to_string().contains(" failed: ") => error,
        None => {
            let message = "the cluster gave no result; check that its scheduler and executors run";
            Error::new(ErrorKind::Unavailable, message)
                .caused_by(error)
                .into()
        }
    }
}
