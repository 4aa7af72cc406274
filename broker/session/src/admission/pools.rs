//! Each connection factory's pool of connections, which clients and listeners wait for in one line.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use weir_config::Configuration;

use crate::ids::ConnectionId;

/// Something that waits for a connection of a factory, and is not an AMQP client.
pub trait PoolWaiter: Send {
    /// Whether it has stopped waiting.
    fn is_abandoned(&self) -> bool;
    /// It has a connection now, and must give that back even if it has stopped waiting.
    fn grant(self: Box<Self>);
}

enum Waiter {
    Client(ConnectionId),
    Listener(Box<dyn PoolWaiter>),
}

impl Waiter {
    fn is_waiting(&self) -> bool {
        !matches!(self, Self::Listener(waiter) if waiter.is_abandoned())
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
    admitted: Vec<ConnectionId>,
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
        for pool in self.pools.values_mut() {
            pool.serve(&mut self.admitted);
        }
    }

    /// Takes a connection, or else joins the line and returns false.
    pub(crate) fn take(&mut self, factory: &str, client: ConnectionId) -> bool {
        let pool = self.pools.entry(factory.into()).or_default();
        let free = pool.has_room();
        if free {
            pool.used += 1;
        } else {
            pool.waiters.push_back(Waiter::Client(client));
        }
        free
    }

    pub(crate) fn wait(&mut self, factory: &str, waiter: Box<dyn PoolWaiter>) {
        let pool = self.pools.entry(factory.into()).or_default();
        pool.waiters.retain(Waiter::is_waiting);
        pool.waiters.push_back(Waiter::Listener(waiter));
        pool.serve(&mut self.admitted);
    }

    /// A client has gone. It leaves the line if it was still waiting, and otherwise frees its connection.
    pub(crate) fn leave(&mut self, factory: &str, client: ConnectionId) {
        let Some(pool) = self.pools.get_mut(factory) else { return };
        match pool.waiters.iter().position(|waiter| matches!(waiter, Waiter::Client(waiting) if *waiting == client)) {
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

    pub(crate) fn has_admitted(&self) -> bool {
        !self.admitted.is_empty()
    }

    pub(crate) fn take_admitted(&mut self) -> Vec<ConnectionId> {
        std::mem::take(&mut self.admitted)
    }

    /// How many of the factory's connections are in use, and how many waiters it has.
    pub(crate) fn usage(&self, factory: &str) -> (u32, u32) {
        let usage = |pool: &Pool| (pool.used, pool.waiters.iter().filter(|waiter| waiter.is_waiting()).count() as u32);
        self.pools.get(factory).map_or((0, 0), usage)
    }
}

impl Pool {
    fn has_room(&self) -> bool {
        self.maximum.is_none_or(|maximum| self.used < maximum)
    }

    fn serve(&mut self, admitted: &mut Vec<ConnectionId>) {
        while self.has_room()
            && let Some(waiter) = self.waiters.pop_front()
        {
            self.used += 1;
            match waiter {
                Waiter::Client(client) => admitted.push(client),
                Waiter::Listener(waiter) => waiter.grant(),
            }
        }
    }
}
