//! The links to other members, whose sockets belong to the services' thread.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::mpsc::UnboundedSender;
use weir_member::{Frame, Introduction, LinkId};

use super::Core;

/// Numbers the links of the whole process, so that frames from a link of an earlier leadership match no later link.
static LINKS_MADE: AtomicU64 = AtomicU64::new(0);

impl Core {
    pub(crate) fn link_member(
        &mut self,
        other: Introduction,
        socket: UnboundedSender<Vec<Frame>>,
    ) -> Result<LinkId, String> {
        let (members, engine) = self.frontend.members_and_engine();
        members.connect(engine, other, LINKS_MADE.fetch_add(1, Ordering::Relaxed), socket)
    }

    /// A link has ended. If `link` is `None`, an attempt to make one has failed.
    pub(crate) fn lose_member(&mut self, member: u32, link: Option<LinkId>, fault: String) {
        let now_ms = self.frontend.now_ms();
        let (members, engine) = self.frontend.members_and_engine();
        members.handle_fault(engine, member, link, fault, now_ms);
    }
}
