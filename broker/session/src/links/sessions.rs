//! A connection's sessions: which links each has, and which are within the factory's limit.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use weir_amqp::Error;
use weir_amqp::connection::{Connection as Amqp, LinkId, SessionId};

use crate::client::Client;
use crate::errors::limit_error;

#[derive(Default)]
pub(super) struct Sessions {
    /// The sessions that count toward the limit.
    admitted: FxHashSet<SessionId>,
    /// Sessions over the limit that have been left open. They get no links until there is room for them.
    surplus: FxHashSet<SessionId>,
    /// Kept so that ending one session does not cost a look at every link of the connection.
    links: FxHashMap<SessionId, BTreeSet<LinkId>>,
}

impl Sessions {
    pub(super) fn begin(&mut self, amqp: &mut Amqp, client: &Client, session: SessionId) {
        let Err(error) = self.admit(client, session) else { return };
        if client.is_jms {
            // Qpid JMS can hang for ever on a session that ends as soon as it has begun, so its links are refused.
            self.surplus.insert(session);
        } else {
            amqp.end(session, Some(&error));
        }
    }

    /// Returns the session's links, in the order in which they were attached.
    pub(super) fn end(&mut self, session: SessionId) -> Vec<LinkId> {
        self.admitted.remove(&session);
        self.surplus.remove(&session);
        self.links.remove(&session).into_iter().flatten().collect()
    }

    pub(super) fn is_admitted(&self, session: SessionId) -> bool {
        self.admitted.contains(&session)
    }

    /// Leaves out the sessions that a JMS client opens for itself, since its application does not know of those.
    pub(super) fn count(&self, client: &Client) -> u32 {
        (self.admitted.len() as u32).saturating_sub(u32::from(client.is_jms) + u32::from(client.is_weir_jms))
    }

    /// Fails if the session is over the limit still.
    pub(super) fn add_link(&mut self, client: &Client, session: SessionId, link: LinkId) -> Result<(), Error> {
        if self.surplus.contains(&session) {
            self.admit(client, session)?;
        }
        self.links.entry(session).or_default().insert(link);
        Ok(())
    }

    pub(super) fn remove_link(&mut self, session: SessionId, link: LinkId) {
        if let Some(links) = self.links.get_mut(&session) {
            links.remove(&link);
        }
    }

    pub(super) fn links(&self, session: SessionId) -> impl Iterator<Item = LinkId> {
        self.links.get(&session).into_iter().flatten().copied()
    }

    fn admit(&mut self, client: &Client, session: SessionId) -> Result<(), Error> {
        self.admitted.insert(session);
        if let Some(maximum) = client.factory.max_sessions
            && !client.is_internal()
            && self.count(client) > maximum
        {
            self.admitted.remove(&session);
            let name = &client.factory.id.name;
            let description = format!("ConnectionFactory {name:?} allows no more sessions: maxSessions is {maximum}");
            return Err(limit_error("maxSessions", description));
        }
        self.surplus.remove(&session);
        Ok(())
    }
}
