use std::time::Duration;

use weir_client::ReceiverOptions;
use weir_config::status::ListenerLimit;
use weir_config::{Configuration, ConnectionFactory, DestinationKind, Listener, Redelivery};

/// A listener, with what it needs to know of the rest of the configuration.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub listener: Listener,
    /// As `namespace/name`.
    pub broker: String,
    pub factory: Option<ConnectionFactory>,
    /// `None` while no destination that the listener may reach has the address.
    pub source: Option<(DestinationKind, Redelivery)>,
}

impl Settings {
    pub(crate) fn new(listener: &Listener, configuration: &Configuration) -> Self {
        let broker = &configuration.broker;
        let source = configuration.source_at(&listener.address, &listener.id.namespace);
        Self {
            listener: listener.clone(),
            broker: format!("{}/{}", broker.namespace, broker.name),
            factory: configuration.factory(listener.factory.as_deref()).cloned(),
            source: source.map(|source| (source.kind, source.redelivery)),
        }
    }

    pub(crate) fn factory_uid(&self) -> Option<&str> {
        self.factory.as_ref().map(|factory| factory.id.uid.as_str())
    }

    pub(crate) fn container(&self) -> String {
        crate::identity(&self.listener.id)
    }

    pub(crate) fn receiver_options(&self) -> ReceiverOptions<'_> {
        let kind = self.source.map(|(kind, _)| kind).unwrap_or_default();
        ReceiverOptions { address: &self.listener.address, kind, selector: &self.listener.selector, durable: true }
    }

    /// Whether a link made for `other` serves these settings too.
    pub(crate) fn reads_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.receiver_options(), other.receiver_options());
        (ours.address, ours.kind, ours.selector) == (theirs.address, theirs.kind, theirs.selector)
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.listener.max_sessions == 1
    }

    /// The most deliveries at once, threads aside, and the limit that sets it.
    pub(crate) fn sessions(&self) -> (u32, ListenerLimit) {
        match self.factory.as_ref().and_then(|factory| factory.max_sessions) {
            Some(sessions) if sessions < self.listener.max_sessions => (sessions, ListenerLimit::Sessions),
            _ => (self.listener.max_sessions, ListenerLimit::MaxSessions),
        }
    }

    pub(crate) fn redelivery_limit(&self) -> Option<u32> {
        self.source.and_then(|(_, redelivery)| redelivery.limit)
    }

    pub(crate) fn redelivery_delay(&self, earlier_failures: u32) -> Duration {
        Duration::from_millis(self.source.map_or(0, |(_, redelivery)| redelivery.delay_after_ms(earlier_failures)))
    }
}
