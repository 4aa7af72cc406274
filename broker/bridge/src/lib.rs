//! Bridges: each moves messages from a source to a target, as an AMQP client of both.
//!
//! [`Bridges`] keeps one task for each bridge. The task connects to both ends and makes a *plan* from what they can do.
//! It then forwards messages through a buffer in memory until a fault or a stop. A message is *consumed* once the
//! source has been told to remove it for good, and a broker that is not Weir is *foreign*. What must outlive a crash is
//! in the logs of the brokers at the ends, or in a note that the bridge's own broker stores. The crate knows neither
//! the engine nor the server.

mod batches;
mod buffer;
mod cleanup;
mod fault;
mod forwarder;
mod parking;
mod peer;
mod plan;
mod refusal;
mod relayed;
mod report;
mod rewrite;
mod source;
mod supervisor;
mod target_link;
mod task;

use std::pin::Pin;

pub use supervisor::Bridges;
use weir_config::ResourceId;
use weir_config::status::RelayReport;
use weir_selector::Selector;

/// What bridges need of their own broker, beyond connections to it.
pub trait LocalBroker: weir_client::LocalBroker {
    /// Evaluates a selector on a message's head as the broker would, for a source that ignores filters.
    fn matches(&self, selector: &Selector, head: &[u8]) -> bool;

    /// Frees the messages here that the bridge with this [`identity`] left in doubt.
    fn release(&self, identity: &str);

    /// What the relay of the bridge with this uid has said lately.
    fn relay_report(&self, bridge_uid: String) -> Pin<Box<dyn Future<Output = Option<RelayReport>> + Send + '_>>;
}

/// How brokers know a bridge: its container id, and the owner of its subscription and of its messages in doubt.
///
/// The identity is made from the name and not the uid, so that a Bridge that is deleted and applied again continues
/// where it was. The store id distinguishes it from a bridge of the same name at another site.
pub fn identity(bridge: &ResourceId, store_id: &str) -> String {
    format!("weir-bridge:{bridge}@{store_id}")
}

/// Whether a container id is the [`identity`] of a bridge of the broker with this store.
pub fn is_identity(container: &str, store_id: &str) -> bool {
    let named = container.strip_prefix("weir-bridge:").and_then(|rest| rest.rsplit_once('@'));
    named.is_some_and(|(_, store)| store == store_id)
}
