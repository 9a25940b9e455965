//! A scheduler's URL, `df://host:port`.

use std::fmt;
use std::str::FromStr;

use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use tonic::transport::{Channel, Endpoint};

use super::MAX_MESSAGE_BYTES;
use crate::error::{Error, ErrorKind, Result};

const DEFAULT_PORT: u16 = 50050;

pub(super) type SchedulerClient = SchedulerGrpcClient<Channel>;

#[derive(Debug, Clone)]
pub(super) struct SchedulerUrl {
    pub(super) host: String,
    pub(super) port: u16,
}

impl SchedulerUrl {
    /// As gRPC wants it.
    pub(super) fn http(&self) -> String {
        format!("http://{}:{}", self.host, self.port)
    }

    pub(super) fn endpoint(&self, config: &GrpcClientConfig) -> Result<Endpoint> {
        create_grpc_client_endpoint(self.http(), Some(config))
            .map_err(|cause| self.unreachable(&cause))
    }

    pub(super) async fn connect(&self, config: &GrpcClientConfig) -> Result<SchedulerClient> {
        let channel = self.endpoint(config)?.connect().await;
        let channel = channel.map_err(|cause| self.unreachable(&cause))?;
        Ok(SchedulerClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES as usize))
    }

    fn unreachable(&self, cause: &dyn std::error::Error) -> Error {
        let root = std::iter::successors(Some(cause), |cause| cause.source()).last();
        let message =
            format!("no scheduler answers at {self}; start one with `hbase-sql scheduler`");
        Error::new(ErrorKind::Unavailable, message).caused_by(root.unwrap_or(cause).to_string())
    }
}

impl FromStr for SchedulerUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = || Error::invalid("a scheduler's URL is df://host or df://host:port");
        let url = url::Url::parse(text.trim()).map_err(|cause| invalid().caused_by(cause))?;
        let is_bare = url.scheme() == "df"
            && !url.authority().contains('@')
            && matches!(&url[url::Position::BeforePath..], "" | "/");
        Ok(Self {
            host: url
                .host_str()
                .filter(|_| is_bare)
                .ok_or_else(invalid)?
                .into(),
            port: url.port().unwrap_or(DEFAULT_PORT),
        })
    }
}

impl fmt::Display for SchedulerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "df://{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_and_a_port_are_taken() {
        let shown = |text: &str| text.parse::<SchedulerUrl>().map(|url| url.to_string()).ok();
        assert_eq!(shown(" DF://a/").unwrap(), "df://a:50050");
        assert_eq!(shown("df://[::1]:7").unwrap(), "df://[::1]:7");
        for bad in [
            "a:1",
            "http://a",
            "df://",
            "df://a:99999",
            "df://u:p@a",
            "df://a/t",
        ] {
            assert_eq!(shown(bad), None, "{bad}");
        }
    }
}
