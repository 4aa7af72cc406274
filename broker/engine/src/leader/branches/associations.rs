//! The sessions that work in one open branch.

use crate::format::BranchAnswer;
use crate::interface::{Association, BRANCH_SESSIONS_MAX, BranchEnd, BranchStart};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Active,
    Suspended,
    Ended,
}

/// A session stays listed once it has ended its work, because the branch does not outlive the loss of its connection.
#[derive(Default)]
pub(super) struct Associations(Vec<(Association, State)>);

impl Associations {
    pub(super) fn are_ended(&self) -> bool {
        self.0.iter().all(|(_, state)| *state == State::Ended)
    }

    pub(super) fn connections(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|(association, _)| association.connection)
    }

    pub(super) fn start(&mut self, association: Association, start: &BranchStart) -> Result<(), BranchAnswer> {
        let is_resumed = matches!(start, BranchStart::Resume);
        let is_full = self.0.len() >= BRANCH_SESSIONS_MAX;
        match (self.state(association), is_resumed) {
            (Some(state @ State::Suspended), true) | (Some(state @ State::Ended), false) => *state = State::Active,
            (None, false) if is_full => return Err(BranchAnswer::TooMany),
            (None, false) => self.0.push((association, State::Active)),
            _ => return Err(BranchAnswer::WrongAssociation),
        }
        Ok(())
    }

    pub(super) fn end(&mut self, association: Association, end: BranchEnd) -> Result<(), BranchAnswer> {
        match (self.state(association), end) {
            (Some(state @ State::Active), BranchEnd::Suspend) => *state = State::Suspended,
            (Some(state @ (State::Active | State::Suspended)), BranchEnd::Success | BranchEnd::Fail) => {
                *state = State::Ended;
            }
            _ => return Err(BranchAnswer::WrongAssociation),
        }
        Ok(())
    }

    /// Returns whether any session of the connection had not ended its work.
    pub(super) fn remove_connection(&mut self, connection: u64) -> bool {
        let removed = self.0.extract_if(.., |(association, _)| association.connection == connection);
        removed.filter(|(_, state)| *state != State::Ended).count() > 0
    }

    fn state(&mut self, association: Association) -> Option<&mut State> {
        self.0.iter_mut().find(|(listed, _)| *listed == association).map(|(_, state)| state)
    }
}
