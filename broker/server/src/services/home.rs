use std::future::pending;
use std::io;
use std::pin::Pin;

use tokio::net::UnixStream;
use weir_amqp::message::Header;
use weir_config::ResourceId;
use weir_listener::ConnectionPermit;
use weir_selector::Selector;

use crate::{Handle, Stopped};

/// This broker, as its bridges and listeners see it.
pub(super) struct Home {
    pub handle: Handle,
    pub store_id: String,
}

impl weir_client::Host for Home {
    fn connect(&self, resource: &ResourceId) -> io::Result<UnixStream> {
        self.handle.connect_internal(&resource.namespace, &resource.name)
    }

    fn notify(&self, resource: &ResourceId, warning: bool, reason: &'static str, message: String) {
        self.handle.notify(resource, warning, reason, message);
    }
}

impl weir_bridge::Home for Home {
    fn store_id(&self) -> &str {
        &self.store_id
    }

    fn matches(&self, selector: &Selector, head: &[u8]) -> bool {
        weir_engine::matches(selector, head, Header::split(head).map_or(0, |(header, _)| header.delivery_count))
    }

    fn release(&self, identity: &str) {
        self.handle.release_bridge(identity);
    }
}

impl weir_listener::Home for Home {
    fn store_id(&self) -> &str {
        &self.store_id
    }

    fn take_connection(&self, factory: String) -> Pin<Box<dyn Future<Output = ConnectionPermit> + Send + '_>> {
        Box::pin(async {
            match self.handle.take_connection(Some(factory)).await {
                Ok(permit) => Box::new(permit) as ConnectionPermit,
                Err(Stopped) => pending().await,
            }
        })
    }
}
