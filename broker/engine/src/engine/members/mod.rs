//! The requests of the members' logic in `weir-member`, which moves messages between this engine and the others'.

mod arrival;
mod departure;

use std::sync::Arc;

use weir_config::{ADDRESS_BYTES_MAX, DestinationKind, HOME_MEMBER, TEMPORARY_PREFIX};

use super::Engine;
use crate::format::{Command, CursorId, DestinationId, Lifecycle, REPLIES_PREFIX};
use crate::interface::{CursorRole, DestinationInfo, ForwardingUpdates};
use crate::leader::dispatch::Hold;
use crate::ledger::{Cursor, Destination};

impl Engine {
    /// Whether this is a member other than the home one.
    pub fn is_away(&self) -> bool {
        self.configuration().is_away()
    }

    pub fn has_forwarding_updates(&self) -> bool {
        self.leader.forwarding.has_updates()
    }

    pub fn take_forwarding_updates(&mut self) -> ForwardingUpdates {
        self.leader.forwarding.take_updates()
    }

    /// Whether a sender waits for its ordered message to reach the home member.
    pub fn awaits_home(&self) -> bool {
        self.leader.forwarding.awaits_home()
    }

    pub fn all_cursors(&self) -> impl Iterator<Item = CursorId> {
        self.leader.dispatch.cursors()
    }

    pub fn cursor_role(&self, cursor: CursorId) -> Option<CursorRole> {
        let (destination, cursor) = self.ledger.get(self.leader.dispatch.queue(cursor)?.at())?;
        Some(match (cursor.subscription(), destination.lifecycle()) {
            (Some(it), _) if it.is_members() && !it.is_outbox() => CursorRole::Mirror,
            (_, Lifecycle::Temporary) => replies_member(destination).map_or(CursorRole::Other, CursorRole::Replies),
            (None, Lifecycle::Declared) => CursorRole::Queue(destination.settings().clone()),
            (Some(it), Lifecycle::Declared) if it.is_outbox() => CursorRole::Outbox(destination.settings().clone()),
            (Some(_), Lifecycle::Declared) => CursorRole::Subscription,
            (_, Lifecycle::Retained | Lifecycle::Hidden) => CursorRole::Other,
        })
    }

    /// Like [`Self::find_named`], and for another member's temporary destination it gives a stand-in.
    pub fn find_for_client(&self, address: &str, kind: Option<DestinationKind>) -> Option<DestinationInfo> {
        if let Some(found) = self.find_named(address, kind) {
            return if address.starts_with(REPLIES_PREFIX) { None } else { Some(found) };
        }
        if address.len() > ADDRESS_BYTES_MAX {
            return None;
        }
        let owner = match address.strip_prefix(TEMPORARY_PREFIX)?.split_once('/') {
            Some((index, _)) => index.parse().ok()?,
            None => HOME_MEMBER,
        };
        let replies = self.find(&format!("{REPLIES_PREFIX}{owner}"))?;
        let settings = Arc::new(weir_config::Destination { address: address.into(), ..Default::default() });
        Some(DestinationInfo { settings, stand_in: true, ..replies })
    }

    /// Proposes a mirror. Administrators see it under `name`.
    pub fn add_mirror(&mut self, topic: DestinationId, name: &str) -> CursorId {
        self.leader.subscriptions.add_mirror(topic, name, &mut self.leader.journal)
    }

    /// Ends a mirror, unless it has messages or consumers.
    pub fn end_mirror(&mut self, cursor: CursorId) {
        let Some(queue) = self.leader.dispatch.queue(cursor) else { return };
        if queue.consumers().next().is_none()
            && let Some((_, cursor)) = self.ledger.get(queue.at())
            && let Some(subscription) = cursor.subscription()
            && cursor.live().is_empty()
        {
            self.leader.subscriptions.end(&subscription.key, &mut self.leader.journal);
        }
    }

    /// Puts a cursor on hold, or lifts one such hold. While it has any it delivers nothing.
    pub fn hold(&mut self, cursor: CursorId, on: bool) {
        if on {
            self.leader.dispatch.hold(cursor, Hold::Members);
            self.leader.dispatch.wake(cursor);
        } else {
            self.leader.dispatch.lift_hold(cursor, Hold::Members);
        }
    }

    /// How many messages are stored, and how many of those another member has or may have.
    pub fn holdings(&self) -> (u64, u64) {
        let cursors = self.ledger.destinations().flat_map(|(_, destination)| destination.cursors());
        let assignments = cursors.flat_map(|(_, cursor)| cursor.assigned().values());
        let handed = assignments.filter(|it| self.leader.forwarding.is_with_member(&self.ledger, it)).count();
        (self.leader.quotas.total().messages + self.leader.quotas.total_copies(), handed as u64)
    }

    /// Whether the destination has copies that are borrowed from the home member.
    pub fn has_copies(&self, destination: DestinationId) -> bool {
        self.leader.quotas.copies(destination).is_some_and(|copies| !copies.is_empty())
    }

    /// A destination that is out of service and has messages, which therefore cannot move.
    pub fn stranded_address(&self) -> Option<&str> {
        self.first_address(|it| it.lifecycle() == Lifecycle::Retained && it.usage().messages > 0)
    }

    /// A destination with messages that were handed to a store which its member has lost.
    pub fn undecided_address(&self) -> Option<&str> {
        let is_undecided = |it: &Cursor| it.assigned().values().any(|to| self.leader.forwarding.is_with_lost_store(to));
        self.first_address(|destination| destination.cursors().any(|(_, cursor)| is_undecided(cursor)))
    }

    fn first_address(&self, is_meant: impl Fn(&Destination) -> bool) -> Option<&str> {
        self.ledger.destinations().find(|(_, it)| is_meant(it)).map(|(_, it)| it.address())
    }

    /// Keeps one queue of replies for each other member that stays. One that leaves has closed its connections, and so
    /// has no temporary destinations.
    pub(super) fn configure_replies(&mut self) {
        let configuration = self.configuration().clone();
        let mut missing = Vec::new();
        if let Some(members) = &configuration.members {
            missing.extend(members.others().filter(|index| !members.is_leaving(*index)));
        }
        let existing = self.ledger.destinations().filter_map(|(id, it)| Some((id, replies_member(it)?)));
        for (id, member) in existing.collect::<Vec<_>>() {
            if let Some(position) = missing.iter().position(|index| *index == member) {
                missing.remove(position);
            } else {
                self.destroy(id);
            }
        }
        for member in missing {
            let id = DestinationId(self.leader.journal.new_id());
            self.leader.journal.propose(Command::CreateTemporary {
                id,
                kind: DestinationKind::Queue,
                address: format!("{REPLIES_PREFIX}{member}"),
                namespace: configuration.broker.namespace.clone(),
            });
        }
    }
}

/// The member whose replies wait in this destination, if it is such a queue.
fn replies_member(destination: &Destination) -> Option<u32> {
    destination.address().strip_prefix(REPLIES_PREFIX)?.parse().ok()
}
