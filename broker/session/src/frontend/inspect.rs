//! Connections, consumers and transactions, as far as one principal may see and end them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use weir_amqp::{Error, condition};
use weir_config::Action;
use weir_config::admin::{Client, Connection, Consumer, Page, Transaction};
use weir_engine::{Abort, CursorReport, DestinationId, TransactionId, TransactionReport};

use super::Frontend;
use crate::ids::ConnectionId as PeerId;
use crate::peer::Peer;
use crate::security::Principal;

const CONNECTIONS_PAGE_MAX: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    /// It does not exist, as far as the principal can tell.
    Unknown,
    NotManaged,
}

impl Frontend {
    /// The destinations in service that the principal may look into.
    pub fn inspectable(&self, principal: &Principal) -> Vec<(DestinationId, String)> {
        let engine = &self.hub.engine;
        let declared = engine.configuration().destinations.iter().filter_map(|found| engine.find(&found.address));
        let temporary = self.hub.temporaries.keys().filter_map(|id| engine.place(*id));
        let allowed = declared.chain(temporary).filter(|place| self.may_inspect(principal, place.id));
        allowed.map(|place| (place.id, place.settings.address.clone())).collect()
    }

    pub fn consumers(&self, principal: &Principal, address: &str, cursor: &CursorReport) -> Vec<Consumer> {
        let subscription = cursor.subscription.as_ref();
        let describe = |found: &weir_engine::ConsumerReport| {
            let peer = self.connections.get(self.hub.consumers.get(&found.id)?.0)?;
            let of_subscription = subscription.map(|found| found.selector.clone()).filter(|text| !text.is_empty());
            Some(Consumer {
                client: self.client(principal, peer),
                address: address.into(),
                subscription: subscription.map(|found| found.key.name.clone()),
                browser: found.browser,
                selector: found.selector.clone().or(of_subscription),
                credit: found.credit,
                available: found.available,
                delivered: found.delivered,
                unacknowledged: found.unsettled,
                oldest_unacknowledged_ms: found.oldest_unsettled_ms,
            })
        };
        cursor.consumers.iter().filter_map(describe).collect()
    }

    pub fn connections(&self, principal: &Principal, from: u64) -> Page<Connection> {
        let mut ids: Vec<PeerId> = self.connections.ids().into_iter().filter(|id| id.0 as u64 >= from).collect();
        let next = (ids.len() > CONNECTIONS_PAGE_MAX).then(|| ids.select_nth_unstable(CONNECTIONS_PAGE_MAX).1.0 as u64);
        ids.truncate(CONNECTIONS_PAGE_MAX);
        ids.sort_unstable();
        let seen = ids.iter().filter_map(|id| self.connections.get(*id)).filter(|peer| self.sees(principal, peer));
        let describe = |peer: &Peer| Connection {
            client: peer.client(),
            age_ms: self.hub.now_ms.saturating_sub(peer.connected_ms),
            tls: peer.is_tls,
            sessions: peer.session_count(),
            sends_to: self.addresses(principal, peer.producer_targets()),
            receives_from: self.addresses(principal, peer.consumers().map(|(destination, _)| destination)),
            unacknowledged: peer.consumers().map(|(_, id)| self.hub.engine.unsettled_count(id) as u64).sum(),
        };
        Page { items: seen.map(describe).collect(), next }
    }

    /// Those that have touched `only`, or any destination that the principal may look into. The oldest is first.
    pub fn transactions(&self, principal: &Principal, only: Option<DestinationId>) -> Vec<Transaction> {
        let wanted = |id: &DestinationId| only.is_none_or(|only| only == *id) && self.may_inspect(principal, *id);
        let reports = self.hub.engine.transactions().into_iter().filter(|found| found.destinations.iter().any(wanted));
        let reports: FxHashMap<TransactionId, TransactionReport> = reports.map(|found| (found.id, found)).collect();
        let owned = self.connections.iter().flat_map(|peer| peer.transaction_ids().map(move |id| (peer, id)));
        let mut found: Vec<Transaction> = owned
            .filter_map(|(peer, id)| {
                let TransactionReport { age_ms, sends, receives, destinations, .. } = reports.get(&id)?;
                Some(Transaction {
                    id: id.0,
                    client: self.client(principal, peer),
                    age_ms: *age_ms,
                    sends: *sends,
                    receives: *receives,
                    addresses: self.addresses(principal, destinations.iter().copied()),
                })
            })
            .collect();
        found.sort_unstable_by_key(|transaction| (std::cmp::Reverse(transaction.age_ms), transaction.id));
        found
    }

    /// What it held goes back, and uses up no redelivery.
    pub fn close_connection(&mut self, principal: &Principal, id: u64) -> Result<Client, Denied> {
        let id = PeerId(id as usize);
        let peer = self.connections.get(id).filter(|peer| self.sees(principal, peer)).ok_or(Denied::Unknown)?;
        let transacted = self.hub.engine.transactions().into_iter().filter(|found| peer.has_transaction(found.id));
        self.check_manages(principal, used_by(peer).chain(transacted.flat_map(|found| found.destinations)))?;
        let (client, error) = (peer.client(), Error::new(condition::CONNECTION_FORCED, "closed by an administrator"));
        self.with_connection(id, |peer, hub| peer.expel(hub, &error));
        Ok(client)
    }

    pub fn roll_back(&mut self, principal: &Principal, id: u64) -> Result<Transaction, Denied> {
        let seen =
            self.transactions(principal, None).into_iter().find(|found| found.id == id).ok_or(Denied::Unknown)?;
        let reports = self.hub.engine.transactions().into_iter().filter(|found| found.id.0 == id);
        self.check_manages(principal, reports.flat_map(|found| found.destinations))?;
        self.hub.engine.abort(TransactionId(id), Abort::Administrator);
        Ok(seen)
    }

    fn may_inspect(&self, principal: &Principal, id: DestinationId) -> bool {
        self.hub.engine.owner(id).is_some_and(|(owner, _, address)| {
            principal.reaches(&self.hub.engine.configuration().broker, &owner.namespace)
                && principal.may_look_into(address)
        })
    }

    fn sees(&self, principal: &Principal, peer: &Peer) -> bool {
        let concerned = || principal.may_look_into("*") || used_by(peer).any(|id| self.may_inspect(principal, id));
        peer.is_open() && principal.reaches(&self.hub.engine.configuration().broker, peer.tenant()) && concerned()
    }

    /// Ending something takes Manage on every declared destination that it uses, or on `*` if it uses none.
    fn check_manages(&self, principal: &Principal, used: impl Iterator<Item = DestinationId>) -> Result<(), Denied> {
        let engine = &self.hub.engine;
        let mut used =
            used.filter(|id| !self.hub.temporaries.contains_key(id)).filter_map(|id| engine.owner(id)).peekable();
        let allowed = (used.peek().is_some() || principal.is_allowed(Action::Manage, "*"))
            && used.all(|(owner, _, address)| {
                principal.reaches(&engine.configuration().broker, &owner.namespace)
                    && principal.is_allowed(Action::Manage, address)
            });
        allowed.then_some(()).ok_or(Denied::NotManaged)
    }

    fn client(&self, principal: &Principal, peer: &Peer) -> Client {
        let client = peer.client();
        let reached = principal.reaches(&self.hub.engine.configuration().broker, peer.tenant());
        if reached { client } else { Client { connection: client.connection, ..Client::default() } }
    }

    fn addresses(&self, principal: &Principal, ids: impl Iterator<Item = DestinationId>) -> Vec<String> {
        let ids: BTreeSet<DestinationId> = ids.collect();
        let seen = ids.into_iter().filter(|id| self.may_inspect(principal, *id));
        seen.filter_map(|id| Some(self.hub.engine.owner(id)?.2.to_owned())).collect()
    }
}

fn used_by(peer: &Peer) -> impl Iterator<Item = DestinationId> {
    peer.producer_targets().chain(peer.consumers().map(|(destination, _)| destination))
}
