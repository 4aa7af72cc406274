use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::mpsc::UnboundedSender;
use weir_config::HOME_MEMBER;
use weir_engine::{Account, ConsumerId, CursorId, Engine, Part, Settlement};

use crate::Event;
use crate::agenda::{Agenda, Gate};
use crate::format::{Denial, Frame, Introduction, Name, Question, Reply};
use crate::link::{Link, LinkId, Stage};
use crate::parts::Memory;
use crate::questions::Questions;
use crate::recalls::Recalls;
use crate::receiving::Welcome;
use crate::tours::Tours;

/// How long a subscription waits for the messages that a subscriber left on another member: when that said so, and
/// when the link was lost, which covers a change of leader there.
const RECALL_MS: u64 = 2000;
const RECALL_LOST_MS: u64 = 10_000;

/// This member's dealings with the others. It is idle while the configuration names none.
///
/// Call [`Self::configure`] whenever the engine's configuration changes. Each turn, give it its inputs (`handle_*`,
/// questions), call [`Self::advance`] after the engine's, and empty [`Self::poll_event`]. Turn again at
/// [`Self::deadline_ms`]. Make a new one whenever the engine begins to lead.
#[derive(Default)]
pub struct Members {
    pub(crate) settings: Option<weir_config::Members>,
    pub(crate) agenda: Agenda,
    pub(crate) links: BTreeMap<u32, Link>,
    /// Why there is no link to a member.
    pub(crate) faults: BTreeMap<u32, String>,
    pub(crate) parts: FxHashMap<CursorId, Memory>,
    /// Those whose subscribers have a seat, or are asking for one.
    pub(crate) mirrors: FxHashSet<CursorId>,
    pub(crate) questions: Questions,
    pub(crate) recalls: Recalls,
    pub(crate) tours: Tours,
    /// While this one leaves, the members that need nothing more from it.
    pub(crate) clear: BTreeSet<u32>,
    stopped: bool,
}

impl Members {
    pub fn configure(&mut self, engine: &mut Engine, now_ms: u64) {
        let settings = engine.configuration().members.clone().filter(|_| engine.term().is_some());
        let count = settings.as_ref().map_or(0, |settings| settings.addresses.len() as u32);
        let starts = std::mem::replace(&mut self.settings, settings).is_none();
        self.agenda.now_ms = now_ms;
        for member in self.links.range(count..).map(|(member, _)| *member).collect::<Vec<_>>() {
            self.drop_link(engine, member);
        }
        self.faults.retain(|member, _| *member < count);
        let leaving = self.is_leaving();
        self.clear.retain(|member| *member < count && (leaving || self.links.contains_key(member)));
        for member in (0..count).filter(|_| starts) {
            for handed in engine.handed_to(member) {
                if matches!(engine.part(handed.cursor), Some(Part::Subscription)) {
                    self.recall(engine, handed.cursor, vec![handed], RECALL_LOST_MS);
                }
            }
        }
        if count > 0 || !starts {
            // A cursor that ended while this member was alone stirred nothing.
            self.agenda.dirty.extend(engine.all_cursors().chain(self.parts.keys().copied()));
        }
    }

    /// Ends every link and takes no more, once no sender waits for the home member or `overdue` is set. Returns whether
    /// it has. The engine can then become idle.
    pub fn stop(&mut self, engine: &mut Engine, overdue: bool) -> bool {
        if engine.awaits_home() && self.links.contains_key(&HOME_MEMBER) && !overdue {
            return false;
        }
        for member in self.links.keys().copied().collect::<Vec<_>>() {
            if let Some(link) = self.links.get(&member).filter(|_| !overdue) {
                link.say_farewell();
            }
            self.drop_link(engine, member);
        }
        self.stopped = true;
        true
    }

    pub fn is_leaving(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.is_leaving(settings.index))
    }

    pub fn has_links(&self) -> bool {
        !self.links.is_empty()
    }

    /// Each other member's index, with the newest format that its link can use if it has one.
    pub fn announced_formats(&self) -> Vec<(u32, Option<u32>)> {
        let others = self.settings.iter().flat_map(|settings| settings.others());
        others.map(|member| (member, self.links.get(&member).map(|link| link.format))).collect()
    }

    /// This member's index, if `other` is another member of its configuration.
    pub fn check_other(&self, other: u32) -> Result<u32, String> {
        if self.stopped {
            return Err("it is stopping".into());
        }
        let known = self.settings.as_ref().filter(|settings| settings.others().any(|index| index == other));
        known.map(|settings| settings.index).ok_or_else(|| format!("its configuration has no other member {other}"))
    }

    /// Takes a new connection to a member, in place of any other. `serial` must be new to this process.
    pub fn connect(
        &mut self,
        engine: &mut Engine,
        other: Introduction,
        serial: u64,
        socket: UnboundedSender<Vec<Frame>>,
    ) -> Result<LinkId, String> {
        let member = other.member;
        self.check_other(member)?;
        self.drop_link(engine, member);
        let mut link = Link::new(LinkId { member, serial }, other, self.agenda.gate(), socket);
        for (&cursor, (name, told)) in self.parts.iter().filter_map(|(id, memory)| Some((id, memory.told.as_ref()?))) {
            told.iter().for_each(|(selector, room)| link.tell_want(cursor, name.as_ref(), selector, Some(*room)));
        }
        self.clear.remove(&member);
        Ok(self.links.entry(member).or_insert(link).id)
    }

    /// A link has ended, or with none, an attempt to make one has failed.
    pub fn handle_fault(&mut self, engine: &mut Engine, member: u32, link: Option<LinkId>, fault: String, now_ms: u64) {
        self.agenda.now_ms = now_ms;
        if self.links.get(&member).map(|current| current.id) == link && self.check_other(member).is_ok() {
            if self.links.get(&member).is_some_and(Link::is_up) {
                self.agenda.events.push_back(Event::Reach(member, Some(fault.clone())));
            }
            self.drop_link(engine, member);
            self.faults.insert(member, fault);
        }
    }

    /// Returns whether the link is still wanted. `in_use` says whether a client id is taken here, given its namespace,
    /// the id, and whether it is wanted exclusively.
    pub fn handle_frames(
        &mut self,
        engine: &mut Engine,
        (id, now_ms): (LinkId, u64),
        frames: Vec<Frame>,
        in_use: &dyn Fn(&str, &str, bool) -> bool,
    ) -> bool {
        if self.links.get(&id.member).is_none_or(|link| link.id != id) {
            return false;
        }
        (self.agenda.now_ms, self.agenda.prompted) = (now_ms, true);
        let handled = frames.into_iter().try_for_each(|frame| self.handle_frame(engine, id.member, frame, in_use));
        handled.map_err(|fault| self.handle_fault(engine, id.member, Some(id), fault, now_ms)).is_ok()
    }

    pub fn handle_synced(&mut self) {
        self.agenda.synced();
    }

    /// The engine has cancelled a consumer, which may be a seat or stand for a browser.
    pub fn handle_cancelled(&mut self, engine: &mut Engine, consumer: ConsumerId) {
        self.handle_drained(consumer);
        for link in self.links.values_mut() {
            if let Some(mirror) = link.seats.mirror_of(consumer) {
                link.seats.vacate(engine, mirror);
                link.say(self.agenda.gate(), Frame::Unseat(mirror));
            }
        }
    }

    pub fn advance(&mut self, engine: &mut Engine, now_ms: u64) {
        self.agenda.now_ms = now_ms;
        if self.settings.is_none() && !engine.has_news() && self.deadline_ms().is_none() {
            return;
        }
        let news = engine.take_news();
        self.agenda.dirty.extend(news.stirred);
        for (store, number, fate) in news.decided {
            let link = self.links.values_mut().find(|link| link.store == store);
            link.into_iter().for_each(|link| link.receiving.fates.push((number, fate)));
        }
        for (store, number, stands) in news.acknowledged {
            let link = self.links.values_mut().find(|link| link.store == store);
            link.into_iter().for_each(|link| link.say(Gate::default(), Frame::Acknowledged(number, stands)));
        }
        for (store, number, added) in news.annotated {
            if let Some(link) = self.links.values_mut().find(|link| link.store == store && link.format >= 2) {
                link.say_now(Frame::Annotated(number, added));
            }
        }
        self.start_links(engine);
        self.end_overdue_questions();
        self.end_overdue_recalls();
        self.agenda.run_timers();
        for cursor in std::mem::take(&mut self.agenda.dirty) {
            self.examine(engine, cursor);
        }
        for (&member, link) in &mut self.links {
            link.continue_joins(engine, &mut self.agenda);
            if !matches!(link.stage, Stage::Syncing(..)) {
                link.report(engine, &mut self.agenda);
            }
            let leaves = self.settings.as_ref().is_some_and(|settings| settings.is_leaving(member));
            let clear = leaves && link.is_up() && link.sending.is_idle();
            if std::mem::replace(&mut link.said_clear, clear) != clear {
                link.say(self.agenda.gate(), Frame::Clear(clear));
            }
            link.show(engine);
            link.flush(engine, &self.agenda);
        }
        self.agenda.ask_for_sync(engine);
        self.agenda.prompted = false;
    }

    pub fn deadline_ms(&self) -> Option<u64> {
        let agenda = &self.agenda;
        if agenda.prompted || !agenda.dirty.is_empty() || !agenda.events.is_empty() {
            return Some(0);
        }
        let timer_ms = agenda.timers.first().map(|(time, _)| *time);
        [timer_ms, self.questions.deadline_ms(), self.recalls.deadline_ms()].into_iter().flatten().min()
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.agenda.events.pop_front()
    }

    fn start_links(&mut self, engine: &mut Engine) {
        let mut accounts = Vec::new();
        for (&member, link) in &mut self.links {
            if let Stage::Syncing(gate, account) = &mut link.stage
                && self.agenda.has_passed(*gate)
            {
                accounts.extend(account.take().map(|account| (member, account)));
                link.stage = Stage::AwaitingAccount;
                link.give_account(engine, &mut self.agenda);
            }
        }
        accounts.into_iter().for_each(|(member, account)| self.resume(engine, member, account));
    }

    fn resume(&mut self, engine: &mut Engine, member: u32, account: Account) {
        self.links.entry(member).and_modify(|link| link.resume(engine, &mut self.agenda, account));
        self.faults.remove(&member);
        self.agenda.events.push_back(Event::Reach(member, None));
        self.repeat_recalls(member);
        if member == HOME_MEMBER {
            self.ask_home_what_waited();
        }
    }

    fn handle_frame(
        &mut self,
        engine: &mut Engine,
        member: u32,
        frame: Frame,
        in_use: &dyn Fn(&str, &str, bool) -> bool,
    ) -> Result<(), String> {
        let welcome = Welcome { leaving: self.is_leaving(), mirrors: &self.mirrors };
        let (Some(link), agenda) = (self.links.get_mut(&member), &mut self.agenda) else { return Ok(()) };
        match (frame, &mut link.stage) {
            (Frame::Account(account), Stage::Syncing(_, early)) => *early = Some(account),
            (Frame::Account(account), Stage::AwaitingAccount) => self.resume(engine, member, account),
            (Frame::Chunk(chunk), Stage::Up) => link.take_chunk(engine, &chunk),
            (Frame::Transfer(transfer), Stage::Up) => link.take_transfer(engine, agenda, welcome, transfer)?,
            (Frame::Report(report), Stage::Up) => link.take_report(engine, agenda, report),
            // It can give back copies before it has had this member's account.
            (Frame::Report(report), Stage::Syncing(_, Some(account))) => {
                account.borrowed.retain(|number| !report.fates.iter().any(|(decided, _)| decided == number));
                account.returned.extend(report.fates);
            }
            (Frame::Account(_) | Frame::Chunk(_) | Frame::Transfer(_) | Frame::Report(_), _) => {
                return Err("it sent a frame out of turn".into());
            }
            (Frame::Forget(numbers), _) => link.take_forget(engine, numbers),
            (Frame::Acknowledged(number, stands), _) => link.take_acknowledged(engine, number, stands),
            (Frame::Want { queue, selector, room }, _) => self.take_want(engine, member, queue, selector, room),
            (Frame::Room { mirror, room }, _) => agenda.dirty.extend(link.seats.set_room(mirror, room)),
            (Frame::Leave(mirror), _) => self.vacate(engine, member, mirror, RECALL_MS),
            (Frame::Unseat(mirror), _) => {
                agenda.events.extend(self.mirrors.contains(&mirror).then_some(Event::Unseated(mirror, Denial::NoTopic)))
            }
            (Frame::Ask(id, question), _) => match *question {
                Question::Claim { namespace, container, sole } => {
                    let taken = in_use(&namespace, &container, sole);
                    let reply = if taken { Reply::Denied(Denial::ClientIdInUse) } else { Reply::Done };
                    link.say_now(Frame::Answer(id, Box::new(reply)));
                }
                Question::Join { subscription, .. } if subscription.check().is_err() => {
                    return Err("it sent a selector that cannot be read".into());
                }
                question => link.answer_at_home(engine, agenda, id, question),
            },
            (Frame::Answer(id, reply), _) => self.take_answer(member, id, *reply),
            (Frame::Holds(holder), _) => agenda.events.push_back(Event::Held(member, holder)),
            (Frame::Browse { tour, queue, selector }, _) => link.begin_showing(engine, tour, &queue, selector)?,
            (Frame::Pull { tour, count }, _) => link.take_pull(engine, tour, count),
            (Frame::EndBrowse(tour), _) => link.end_showing(engine, tour),
            (Frame::Page { tour, pieces, is_last }, _) => self.take_page(member, tour, pieces, is_last),
            (Frame::Annotated(number, added), _) => link.take_annotated(engine, number, &added),
            // The note may be only proposed, and a send is stored only once it is on the disk.
            (Frame::Recall(producer), _) => {
                link.say(agenda.gate(), Frame::Recalled(producer, engine.recall_link(producer)))
            }
            (Frame::Recalled(producer, last_message), _) => self.take_recalled(engine, member, producer, last_message),
            (Frame::Farewell, _) => link.said_farewell = true,
            (Frame::Clear(true), _) => _ = self.clear.insert(member),
            (Frame::Clear(false), _) => _ = self.clear.remove(&member),
        }
        Ok(())
    }

    fn take_want(&mut self, engine: &mut Engine, member: u32, queue: Name, selector: String, room: Option<u32>) {
        let Some(link) = self.links.get_mut(&member) else { return };
        self.agenda.dirty.extend(queue.find(engine).map(|place| place.id.queue_cursor()));
        let wants = link.wants.entry(queue.clone()).or_default();
        match room {
            Some(room) => wants.entry(selector).or_default().room = room,
            None => {
                let watcher = wants.remove(&selector).and_then(|want| want.watcher);
                watcher.inspect(|watcher| engine.remove_consumer(*watcher, Settlement::Release));
            }
        }
        if wants.is_empty() {
            link.wants.remove(&queue);
        }
    }

    fn vacate(&mut self, engine: &mut Engine, member: u32, mirror: CursorId, wait_ms: u64) {
        let Some(link) = self.links.get_mut(&member) else { return };
        let Some(cursor) = link.seats.vacate(engine, mirror) else { return };
        link.sending.end_route((cursor, Some(mirror)));
        let lent = link.sending.lent_to(mirror);
        // The other consumers of a shared subscription have no order to keep, and need not wait for a lost member.
        if wait_ms == RECALL_MS || engine.demand(cursor).is_empty() {
            self.recall(engine, cursor, lent, wait_ms);
        }
    }

    /// What was handed to the member stays reserved, until the next link says what became of it.
    fn drop_link(&mut self, engine: &mut Engine, member: u32) {
        let mirrors = self.links.get(&member).map(|link| link.seats.mirrors()).unwrap_or_default();
        mirrors.into_iter().for_each(|mirror| self.vacate(engine, member, mirror, RECALL_LOST_MS));
        let Some(mut link) = self.links.remove(&member) else { return };
        link.receiving.abandon_blob(engine);
        link.end_unit_loans(engine);
        link.end_showings(engine);
        self.stop_visiting(member);
        self.expect_return(member, link.format >= 2 && !link.said_farewell);
        let watchers = link.wants.into_values().flat_map(BTreeMap::into_values).filter_map(|want| want.watcher);
        watchers.for_each(|watcher| engine.remove_consumer(watcher, Settlement::Release));
        self.stop_awaiting(member);
        if self.is_leaving() {
            self.agenda.dirty.extend(engine.all_cursors());
        }
    }
}
