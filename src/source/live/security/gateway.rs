//! Securing a connection to a Thrift gateway, by Thrift's SASL transport.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use super::kerberos::{AUTHENTICATION, Kerberos, Principal};
use super::sasl::{Layer, MAX_TOKEN_BYTES, Protection, Step, invalid, with_length};
use crate::error::{Error, ErrorKind, Result};
use crate::options::Options;

pub(super) const PROTECTION: &str = "hbase.thrift.security.qop";
pub(super) const PRINCIPAL: &str = "hbase.thrift.kerberos.principal";

/// The status that starts each message of the negotiation.
const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const ERROR: u8 = 4;
const COMPLETE: u8 = 5;

#[derive(Debug, Clone)]
pub(crate) struct GatewaySecurity {
    kerberos: Arc<Kerberos>,
    principal: Principal,
}

impl GatewaySecurity {
    /// `None` for a gateway without SASL. `address` is `host:port`.
    pub(crate) fn from_options(address: &str, options: &mut Options) -> Result<Option<Self>> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let principal = match options.take(PRINCIPAL) {
            Some(name) => Principal::new(name.trim(), PRINCIPAL),
            None => Principal::usual(PRINCIPAL),
        };
        let kerberos = Kerberos::from_options(options, PROTECTION, Protection::Authentication)?;
        Ok(kerberos.map(|kerberos| Self {
            kerberos,
            principal: principal.on(host),
        }))
    }

    /// Whether the peer speaks SASL. Such a gateway ignores a bare call, but does object to a
    /// negotiation that names no mechanism.
    pub(crate) fn probe(mut input: impl Read, mut output: impl Write) -> io::Result<bool> {
        output.write_all(&[START, 0, 0, 0, 0])?;
        let mut header = [0; 3];
        input.read_exact(&mut header)?;
        Ok(header == [BAD, 0, 0])
    }

    pub(crate) fn missing(address: &str) -> Error {
        let message = format!(
            "the gateway at {address} requires Kerberos; set option '{AUTHENTICATION}' to 'kerberos'"
        );
        Error::new(ErrorKind::Denied, message)
    }

    pub(crate) fn unwanted(address: &str) -> Error {
        let message = format!(
            "the gateway at {address} does not use Kerberos; start it with '{PROTECTION}', or, \
             if that is expected, remove the Kerberos options"
        );
        Error::new(ErrorKind::Denied, message)
    }

    /// `socket` gives the socket's two sides. It is called once the KDC has had its `patience`.
    pub(crate) fn negotiate<R: Read, W: Write>(
        &self,
        patience: Duration,
        socket: impl FnOnce() -> (R, W),
    ) -> io::Result<SaslFrames> {
        let Self {
            kerberos,
            principal,
        } = self.clone();
        let ticket = super::ask_kdc_blocking(patience, move || kerberos.start(&principal));
        let (mut negotiation, mut token) = ticket.map_err(io::Error::other)?;
        let (mut input, mut output) = socket();
        let mut send =
            |status, bytes: &[u8]| output.write_all(&[vec![status], with_length(bytes)].concat());
        send(START, b"GSSAPI")?;
        loop {
            send(OK, &token)?;
            match negotiation.answer(self.receive(&mut input, OK)?)? {
                Step::Continue(next, rest) => (token, negotiation) = (next, rest),
                Step::Last(last, layer) => {
                    send(COMPLETE, &last)?;
                    self.receive(&mut input, COMPLETE)?;
                    let server = &self.principal.name;
                    tracing::debug!(server, protection = ?layer, "authenticated");
                    return Ok(SaslFrames(layer));
                }
            }
        }
    }

    fn receive(&self, input: &mut impl Read, expected: u8) -> io::Result<Vec<u8>> {
        let mut header = [0; 5];
        input.read_exact(&mut header)?;
        let [status, length @ ..] = header;
        let length = u32::from_be_bytes(length) as usize;
        if ![expected, BAD, ERROR].contains(&status) || length > MAX_TOKEN_BYTES {
            return Err(invalid("it does not answer in SASL"));
        }
        let mut message = vec![0; length];
        input.read_exact(&mut message)?;
        match status {
            BAD | ERROR => Err(self.principal.rejected(&message)),
            _ => Ok(message),
        }
    }
}

/// What carries calls after the negotiation. Thrift frames them at every level of protection.
#[derive(Debug)]
pub(crate) struct SaslFrames(Layer);

impl SaslFrames {
    pub(crate) fn seal(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.0.seal(request)
    }

    pub(crate) fn read(&mut self, socket: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.0.has_unread() {
            let count = socket.read(self.0.room())?;
            self.0.received(count)?;
        }
        self.0.read(buffer.len()).read(buffer)
    }
}
