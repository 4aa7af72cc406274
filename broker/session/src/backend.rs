//! What connections make their requests to: the engine, and the other members.

use slab::Slab;
use weir_config::{BrokerSettings, ProviderKeys};
use weir_engine::{BranchAnswer, Engine, Ticket};
use weir_member::{Members, Question};

use crate::ids::LinkKey;
use crate::pending::Pending;
use crate::relay_reports::RelayReports;
use crate::remote_client_ids::RemoteClientIds;

/// The engine and the members answer a request later, with the [`Ticket`] that it was made under. The backend remembers
/// what each ticket was for.
pub(crate) struct Backend {
    pub engine: Engine,
    pub members: Members,
    pub remote_client_ids: RemoteClientIds,
    pub relay_reports: RelayReports,
    now_ms: u64,
    volume_id: u128,
    /// The id of the data, as clients are shown it.
    store_id: String,
    /// The stored configuration was encrypted with another key, so no client is served until it has been given anew.
    lacks_secrets: bool,
    pending: Slab<Pending>,
}

impl Backend {
    pub(crate) fn new(engine: Engine, volume_id: u128, now_ms: u64) -> Self {
        Self {
            store_id: format!("{:032x}", engine.ids(volume_id).data),
            engine,
            members: Members::default(),
            remote_client_ids: RemoteClientIds::default(),
            relay_reports: RelayReports::default(),
            now_ms,
            volume_id,
            lacks_secrets: false,
            pending: Slab::new(),
        }
    }

    pub(crate) fn now_ms(&self) -> u64 {
        self.now_ms
    }

    pub(crate) fn set_time(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        self.engine.set_time(now_ms);
    }

    pub(crate) fn store_id(&self) -> &str {
        &self.store_id
    }

    pub(crate) fn volume_id(&self) -> u128 {
        self.volume_id
    }

    pub(crate) fn set_volume_id(&mut self, volume_id: u128) {
        self.volume_id = volume_id;
    }

    pub(crate) fn provider_keys(&self) -> Option<&[u8]> {
        self.engine.service_notes().get(ProviderKeys::NOTE).map(|note| &note[..])
    }

    pub(crate) fn settings(&self) -> &BrokerSettings {
        &self.engine.configuration().broker
    }

    pub(crate) fn configure(&mut self, lacks_secrets: bool) {
        self.lacks_secrets = lacks_secrets;
        let store_id = format!("{:032x}", self.engine.ids(self.volume_id).data);
        if store_id != self.store_id {
            // Other data has replaced the ledger, so the cursors that the members' logic knew are gone.
            self.members = Members::default();
            self.store_id = store_id;
        }
        self.members.configure(&mut self.engine, self.now_ms);
    }

    pub(crate) fn is_configured(&self) -> bool {
        self.engine.revision().0 > 0 && !self.lacks_secrets
    }

    pub(crate) fn advance(&mut self) {
        self.engine.advance();
        self.members.advance(&mut self.engine, self.now_ms);
    }

    /// No request that is under way will be answered now, so all are forgotten.
    pub(crate) fn step_down(&mut self) {
        self.pending.clear();
        self.members = Members::default();
        self.engine.step_down();
    }

    pub(crate) fn ticket(&mut self, pending: Pending) -> Ticket {
        Ticket(self.pending.insert(pending) as u64)
    }

    pub(crate) fn redeem(&mut self, ticket: Ticket) -> Option<Pending> {
        self.pending.try_remove(ticket.0 as usize)
    }

    /// Does `pending` once all that has been proposed so far is applied.
    pub(crate) fn after_apply(&mut self, pending: Pending) {
        let ticket = self.ticket(pending);
        self.engine.barrier(ticket, false);
    }

    /// Does `pending` once all that has been proposed so far is applied and on the disk.
    pub(crate) fn after_sync(&mut self, pending: Pending) {
        let ticket = self.ticket(pending);
        self.engine.barrier(ticket, true);
    }

    /// Does `pending` once the other members have answered.
    pub(crate) fn ask_members(&mut self, pending: Pending, question: Question) {
        let ticket = self.ticket(pending);
        self.members.ask(ticket, question, self.now_ms);
    }

    /// Notes that the send with this ticket waits for room in a quota.
    pub(crate) fn mark_waiting(&mut self, ticket: Ticket) {
        if let Some(Pending::Send { receipt, .. }) = self.pending.get_mut(ticket.0 as usize) {
            receipt.has_waited = true;
        }
    }

    /// Fills in the answer that is to be given when this ticket is done.
    pub(crate) fn set_branch_answer(&mut self, ticket: Ticket, answer: BranchAnswer) {
        if let Some(Pending::Branch(reply)) = self.pending.get_mut(ticket.0 as usize) {
            reply.answer = answer;
        }
    }

    /// Drops the sends of a producer that has gone, as far as they still wait for room. A pre-settled send keeps
    /// waiting, because its sender takes it for sent.
    pub(crate) fn withdraw_waiting_sends(&mut self, producer: LinkKey) {
        self.engine.withdraw(|ticket| {
            let key = ticket.0 as usize;
            let is_withdrawn = match self.pending.get(key) {
                Some(Pending::Send { link, receipt }) => *link == producer && !receipt.is_settled,
                _ => false,
            };
            if is_withdrawn {
                self.pending.remove(key);
            }
            is_withdrawn
        });
    }
}
