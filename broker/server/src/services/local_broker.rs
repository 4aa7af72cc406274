use std::future::pending;
use std::io;
use std::pin::Pin;

use tokio::net::UnixStream;
use weir_amqp::message::Header;
use weir_config::ResourceId;
use weir_config::status::RelayReport;
use weir_listener::ConnectionPermit;
use weir_selector::Selector;

use crate::{Handle, Stopped};

/// This broker, as its bridges and listeners see it.
pub(super) struct BrokerAccess {
    pub handle: Handle,
    pub store_id: String,
}

impl weir_client::LocalBroker for BrokerAccess {
    fn store_id(&self) -> &str {
        &self.store_id
    }

    fn connect(&self, resource: &ResourceId) -> io::Result<UnixStream> {
        self.handle.connect_internal(&resource.namespace, &resource.name)
    }

    fn notify(&self, resource: &ResourceId, warning: bool, reason: &'static str, message: String) {
        self.handle.notify(resource, warning, reason, message);
    }

    fn read_note(&self, key: String) -> Pin<Box<dyn Future<Output = Option<Vec<u8>>> + Send + '_>> {
        Box::pin(async {
            let read = self.handle.call(move |core| core.engine().service_notes().get(&key).cloned());
            read.await.ok().flatten().map(Vec::from)
        })
    }

    fn write_note(&self, key: String, value: Option<Vec<u8>>) -> Pin<Box<dyn Future<Output = bool> + Send + '_>> {
        Box::pin(async {
            let proposed = self.handle.call(move |core| core.engine_mut().note_service(key, value.map(Into::into)));
            proposed.await == Ok(true) && self.handle.barrier().await.is_ok()
        })
    }
}

impl weir_bridge::LocalBroker for BrokerAccess {
    fn matches(&self, selector: &Selector, head: &[u8]) -> bool {
        weir_engine::matches(selector, head, Header::split(head).map_or(0, |(header, _)| header.delivery_count))
    }

    fn release(&self, identity: &str) {
        self.handle.release_bridge(identity);
    }

    fn relay_report(&self, bridge_uid: String) -> Pin<Box<dyn Future<Output = Option<RelayReport>> + Send + '_>> {
        Box::pin(async { self.handle.call(move |core| core.frontend.relay_report(&bridge_uid)).await.ok().flatten() })
    }
}

impl weir_listener::LocalBroker for BrokerAccess {
    fn take_connection(&self, factory: String) -> Pin<Box<dyn Future<Output = ConnectionPermit> + Send + '_>> {
        Box::pin(async {
            match self.handle.take_connection(Some(factory)).await {
                Ok(permit) => Box::new(permit) as ConnectionPermit,
                Err(Stopped) => pending().await,
            }
        })
    }
}
