//! Puts a configuration in force for ports, users and connections.

use std::sync::Arc;

use weir_config::{Update, UpdateError};
use weir_engine::Notice;

use super::Core;
use crate::handle::InForce;
use crate::security::tls;
use crate::services::notes;

/// Services may miss an update, so the uids that updates destroyed are kept for a while.
const DESTROYED_MAX: usize = 1024;

impl Core {
    pub(crate) fn configure(&mut self, update: &Update) -> Result<(), UpdateError> {
        if let Some(settings) = update.configuration.broker.tls.as_ref().filter(|_| !update.keep_settings) {
            tls::server(&settings.key_pair, settings.client_authority.as_deref()).map_err(UpdateError::Refused)?;
            self.ports.open_tls(self.poll.registry()).map_err(UpdateError::Refused)?;
        }
        let stored = self.frontend.engine().configuration().clone();
        let (current, _) = self.keyring.open(&stored);
        if update.keep_settings && current.broker.tls.is_none() && stored.broker.tls.is_some() {
            return Err(UpdateError::Refused("the settings to keep were stored under another control Secret".into()));
        }
        let mut next = update.resolve(&current)?;
        // The first format has no way to say that a secret is sealed.
        if self.frontend.engine().format() >= 2 {
            self.keyring.seal(&mut next).map_err(UpdateError::Refused)?;
        }
        let (expected_revision, digest, destroy) =
            (update.expected_revision, update.digest.clone(), update.destroy.clone());
        let resolved = Update { configuration: next, expected_revision, digest, destroy, ..Update::default() };
        self.frontend.engine_mut().configure(&resolved)?;
        notes::follow_update(self.frontend.engine_mut(), &stored, &resolved);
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
        self.frontend.engine_mut().upgrade(&self.disk.volume, format);
    }

    pub(super) fn configured(&mut self) {
        let (configuration, is_whole) = self.keyring.open(self.frontend.engine().configuration());
        let configuration = Arc::new(configuration);
        if !is_whole && !self.in_force.borrow().lacks_secrets {
            tracing::info!(
                "the stored keys and credentials cannot be opened, so the broker waits for its configuration"
            );
        }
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
        self.frontend.handle_configured(&configuration, !is_whole);
        self.in_force.send_replace(InForce {
            configuration,
            destroyed: Arc::new(self.destroyed.clone()),
            https,
            lacks_secrets: !is_whole,
            reign,
        });
    }
}
