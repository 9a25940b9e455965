//! Kerberos and TLS. A connection that cannot have the protection asked for is never made.
//!
//! A handshake fails with an [`io::Error`]. [`refusal`] tells those that a new connection would
//! meet again from a socket that merely broke.

mod demands;
mod gateway;
mod gssapi;
mod kerberos;
mod login;
mod native;
mod sasl;
#[cfg(test)]
mod tests;
mod tls;

use std::io;
use std::time::Duration;

pub(crate) use demands::Demands;
pub(super) use gateway::{GatewaySecurity, SaslFrames};
pub(crate) use login::Login;
pub(super) use native::{Channel, Handshake, NativeSecurity};

use super::recovery::{Failure, Recovery};
use crate::error::{Error, ErrorKind, Result};

/// The options of Kerberos and TLS.
#[cfg(feature = "ballista")]
pub(crate) const OPTIONS: [&str; 11] = [
    kerberos::AUTHENTICATION,
    native::PROTECTION,
    native::REGION_SERVER,
    native::MASTER,
    gateway::PROTECTION,
    gateway::PRINCIPAL,
    login::KEYTAB,
    login::USER,
    tls::ENABLED,
    tls::TRUSTSTORE,
    tls::KEYSTORE,
];

/// The options among an `hbase-site.xml`'s properties. Such a file often holds the settings of a
/// feature that is off, which as options would switch it on.
pub(crate) fn security_options(
    property: impl Fn(&str) -> Result<Option<String>>,
) -> Result<Vec<(String, String)>> {
    let kerberos = [
        kerberos::AUTHENTICATION,
        native::PROTECTION,
        native::REGION_SERVER,
        native::MASTER,
        login::KEYTAB,
        login::USER,
    ];
    let tls = [tls::ENABLED, tls::TRUSTSTORE, tls::KEYSTORE];
    let mut options = Vec::new();
    for (names, off) in [(&kerberos[..], "simple"), (&tls[..], "false")] {
        if property(names[0])?.is_some_and(|switch| !switch.eq_ignore_ascii_case(off)) {
            for name in names {
                options.extend(property(name)?.map(|value| (name.to_string(), value)));
            }
        }
    }
    Ok(options)
}

fn denied(message: String) -> io::Error {
    io::Error::other(Error::new(ErrorKind::Denied, message))
}

/// Why a connection could not be secured, if that is what `error` means.
pub(super) fn refusal(error: &io::Error) -> Option<Error> {
    match error.get_ref()?.downcast_ref::<Error>() {
        Some(ours) => Some(Error::new(ours.kind(), ours.to_string())),
        None => {
            Some(Error::new(ErrorKind::Denied, tls::rejection(error)?).caused_by(error.to_string()))
        }
    }
}

/// Of refusals, only a KDC's outage may pass.
pub(super) fn failure(refusal: Error, after_outage: Recovery) -> Failure {
    match refusal.kind() {
        ErrorKind::Unavailable => Failure::new(after_outage, refusal),
        _ => refusal.into(),
    }
}

/// The library waits for a silent KDC for as long as it likes, so it gets a thread to wait on.
async fn ask_kdc<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    spawn(move || drop(sender.send(work())))?;
    let answer = tokio::time::timeout(patience, receiver).await.ok();
    (answer.and_then(Result::ok)).unwrap_or_else(|| Err(silent_kdc(patience)))
}

fn ask_kdc_blocking<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = std::sync::mpsc::channel();
    spawn(move || drop(sender.send(work())))?;
    (receiver.recv_timeout(patience)).unwrap_or_else(|_| Err(silent_kdc(patience)))
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("hbase-kerberos".into());
    thread.spawn(work).map(drop).map_err(|cause| {
        Error::new(ErrorKind::OutOfMemory, "cannot run a thread for Kerberos").caused_by(cause)
    })
}

fn silent_kdc(patience: Duration) -> Error {
    let message = format!("no answer in {patience:?} from the Kerberos KDC (check krb5.conf)");
    Error::new(ErrorKind::Unavailable, message)
}
