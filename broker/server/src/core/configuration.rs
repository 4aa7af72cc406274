//! Puts a configuration in force for ports, users and connections.

use std::sync::Arc;

use weir_config::{Update, UpdateError};
use weir_engine::Notice;

use super::Core;
use crate::handle::InForce;
use crate::peer::Peer;
use crate::security::tls;

/// Services may miss an update, so the uids that updates destroyed are kept for a while.
const DESTROYED_MAX: usize = 1024;

impl Core {
    pub(crate) fn configure(&mut self, update: &Update) -> Result<(), UpdateError> {
        if let Some(settings) = update.configuration.broker.tls.as_ref().filter(|_| !update.keep_settings) {
            tls::server(&settings.key_pair, settings.client_authority.as_deref()).map_err(UpdateError::Refused)?;
            self.ports.open_tls(self.poll.registry()).map_err(UpdateError::Refused)?;
        }
        self.hub.engine.configure(update)?;
        let configuration = &update.configuration;
        let declared = |uid: &String| {
            configuration.bridges.iter().any(|bridge| bridge.id.uid == *uid)
                || configuration.listeners.iter().any(|listener| listener.id.uid == *uid)
        };
        self.destroyed.retain(|uid| !update.destroy.contains(uid) && !declared(uid));
        self.destroyed.drain(..self.destroyed.len().saturating_sub(DESTROYED_MAX));
        self.destroyed.extend(update.destroy.iter().cloned());
        Ok(())
    }

    pub(crate) fn upgrade(&mut self, format: u32) {
        self.hub.engine.upgrade(&self.disk.volume, format);
    }

    pub(super) fn configured(&mut self) {
        let configuration = self.hub.engine.configuration().clone();
        let InForce { configuration: previous, mut https, reign, .. } = self.in_force.borrow().clone();
        if configuration.broker.tls != previous.broker.tls {
            let settings = configuration.broker.tls.as_ref();
            let amqps = settings.map(|settings| {
                self.ports.open_tls(self.poll.registry())?;
                tls::server(&settings.key_pair, settings.client_authority.as_deref())
            });
            https = settings.and_then(|settings| tls::server(&settings.key_pair, None).ok());
            match amqps.transpose() {
                Ok(amqps) => self.ports.set_tls(amqps),
                Err(message) => {
                    self.record(Notice { resource: None, warning: true, reason: "TlsUnavailable", message })
                }
            }
        }
        self.hub.members.configure(&mut self.hub.engine, self.hub.now_ms);
        self.hub.directory.configure(&configuration);
        self.hub.pools.configure(&configuration);
        self.with_every_peer(Peer::reconfigure);
        self.in_force.send_replace(InForce {
            configuration,
            destroyed: Arc::new(self.destroyed.clone()),
            https,
            reign,
        });
    }
}
