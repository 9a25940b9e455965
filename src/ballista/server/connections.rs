//! An executor's connections to the others. Ballista's own pool is private, and without one each
//! of a shuffle's many fetches would open a socket.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::Result;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::utils::GrpcClientConfig;
use lru::LruCache;
use parking_lot::Mutex;

const KEPT_PEERS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const IDLE_PER_PEER: usize = 8;

type Peer = (String, u16, GrpcClientConfig);

pub(super) struct Connections(Arc<Mutex<LruCache<Peer, Vec<BallistaClient>>>>);

impl Connections {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(LruCache::new(KEPT_PEERS))))
    }
}

impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").finish_non_exhaustive()
    }
}

#[async_trait]
impl BallistaClientPool for Connections {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        config: &GrpcClientConfig,
        customize: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> Result<PooledClient> {
        let (idle, peer) = (self.0.clone(), (host.to_owned(), port, config.clone()));
        let kept = idle.lock().get_mut(&peer).and_then(Vec::pop);
        let client = match kept {
            Some(client) => client,
            None => {
                BallistaClient::try_new(
                    host,
                    port,
                    config.max_message_size,
                    config.use_tls,
                    customize,
                    config.io_retries_times,
                    config.io_retry_wait_time_ms,
                    config.initial_connection_window_size,
                    config.initial_stream_window_size,
                )
                .await?
            }
        };
        let put_back = move |client| {
            let mut idle = idle.lock();
            let clients = idle.get_or_insert_mut(peer, Vec::new);
            clients.extend((clients.len() < IDLE_PER_PEER).then_some(client));
        };
        Ok(PooledClient::new(client, Box::new(put_back)))
    }

    async fn evict_idle(&self) {
        self.0.lock().clear();
    }
}
