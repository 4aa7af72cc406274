//! Each connection factory's pool of connections, which clients and listeners wait for in one line.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_config::Configuration;

use crate::peer::PeerId;

/// Something that waits for a connection of a factory, and is not an AMQP client.
pub trait PoolWaiter: Send {
    /// Whether it has stopped waiting.
    fn is_abandoned(&self) -> bool;
    /// It has a connection now, and must give that back even if it has stopped waiting.
    fn grant(self: Box<Self>);
}

enum Waiter {
    Client(PeerId),
    Listener(Box<dyn PoolWaiter>),
}

impl Waiter {
    fn is_there(&self) -> bool {
        !matches!(self, Self::Listener(claim) if claim.is_abandoned())
    }
}

#[derive(Default)]
struct Pool {
    maximum: Option<u32>,
    used: u32,
    waiters: VecDeque<Waiter>,
}

#[derive(Default)]
pub(crate) struct Pools {
    /// By the factory's uid.
    pools: FxHashMap<String, Pool>,
    /// Clients that have been given a connection, and are yet to be told.
    pub admitted: Vec<PeerId>,
}

impl Pools {
    pub(crate) fn configure(&mut self, configuration: &Configuration) {
        self.pools.retain(|_, pool| {
            pool.maximum = None;
            pool.used > 0 || !pool.waiters.is_empty()
        });
        for factory in &configuration.factories {
            self.pools.entry(factory.id.uid.clone()).or_default().maximum = factory.max_connections;
        }
        self.pools.values_mut().for_each(|pool| pool.serve(&mut self.admitted));
    }

    /// Takes a connection, or else joins the line and returns false.
    pub(crate) fn take(&mut self, factory: &str, peer: PeerId) -> bool {
        let pool = self.pools.entry(factory.into()).or_default();
        let free = pool.has_room();
        if free {
            pool.used += 1;
        } else {
            pool.waiters.push_back(Waiter::Client(peer));
        }
        free
    }

    pub(crate) fn wait(&mut self, factory: &str, waiter: Box<dyn PoolWaiter>) {
        let pool = self.pools.entry(factory.into()).or_default();
        pool.waiters.retain(Waiter::is_there);
        pool.waiters.push_back(Waiter::Listener(waiter));
        pool.serve(&mut self.admitted);
    }

    /// The client has gone, from the line or with its connection.
    pub(crate) fn leave(&mut self, factory: &str, peer: PeerId) {
        let Some(pool) = self.pools.get_mut(factory) else { return };
        match pool.waiters.iter().position(|waiter| matches!(waiter, Waiter::Client(waiting) if *waiting == peer)) {
            Some(position) => _ = pool.waiters.remove(position),
            None => self.give_back(factory),
        }
    }

    pub(crate) fn give_back(&mut self, factory: &str) {
        if let Some(pool) = self.pools.get_mut(factory) {
            pool.used -= 1;
            pool.serve(&mut self.admitted);
        }
    }

    /// Connections in use, and those who wait for one.
    pub(crate) fn usage(&self, factory: &str) -> (u32, u32) {
        let usage = |pool: &Pool| (pool.used, pool.waiters.iter().filter(|waiter| waiter.is_there()).count() as u32);
        self.pools.get(factory).map_or((0, 0), usage)
    }
}

impl Pool {
    fn has_room(&self) -> bool {
        self.maximum.is_none_or(|maximum| self.used < maximum)
    }

    fn serve(&mut self, admitted: &mut Vec<PeerId>) {
        while let Some(waiter) = self.has_room().then(|| self.waiters.pop_front()).flatten() {
            self.used += 1;
            match waiter {
                Waiter::Client(peer) => admitted.push(peer),
                Waiter::Listener(claim) => claim.grant(),
            }
        }
    }
}
