//! The network: connections with a little delay, which stall in a direction that is cut and end with either process.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex, split};
use tokio::time::sleep;
use weir_replica::{Replica, Socket};

use super::machine::Life;

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
struct State {
    listening: BTreeMap<u8, (Replica, Life)>,
    deaf: BTreeSet<u8>,
    mute: BTreeSet<u8>,
}

#[derive(Clone, Default)]
pub struct Links(Arc<Mutex<State>>);

impl Links {
    pub fn listen(&self, ordinal: u8, replica: Option<(Replica, Life)>) {
        let listening = &mut self.state().listening;
        listening.remove(&ordinal);
        listening.extend(replica.map(|replica| (ordinal, replica)));
    }

    pub fn isolate(&self, ordinal: u8, inward: bool, outward: bool) {
        self.state().deaf.extend(inward.then_some(ordinal));
        self.state().mute.extend(outward.then_some(ordinal));
    }

    pub fn mend(&self) {
        self.state().deaf.clear();
        self.state().mute.clear();
    }

    pub fn connect(&self, from: u8, life: &Life, to: u8) -> io::Result<Box<dyn Socket>> {
        let found = self.state().listening.get(&to).cloned();
        let (replica, far_life) = found.filter(|_| life.is_on()).ok_or(io::ErrorKind::ConnectionRefused)?;
        let ((near, near_wire), (far, far_wire)) = (duplex(BUFFER_BYTES), duplex(BUFFER_BYTES));
        let ((near_read, near_write), (far_read, far_write)) = (split(near_wire), split(far_wire));
        let (links, life) = (self.clone(), life.clone());
        tokio::spawn(async move {
            let (there, back) =
                (links.pass(from, to, near_read, far_write), links.pass(to, from, far_read, near_write));
            tokio::select! {
                _ = async { tokio::join!(there, back, replica.answer(Box::new(far))) } => {}
                () = life.end() => {}
                () = far_life.end() => {}
            }
        });
        Ok(Box::new(near))
    }

    async fn pass(&self, from: u8, to: u8, mut input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) {
        let (mut buffer, is_cut) = (Vec::new(), |state: &State| state.mute.contains(&from) || state.deaf.contains(&to));
        loop {
            buffer.clear();
            buffer.reserve(BUFFER_BYTES);
            let read = input.read_buf(&mut buffer).await;
            sleep(Duration::from_millis(1)).await;
            while is_cut(&self.state()) {
                sleep(Duration::from_millis(200)).await;
            }
            if !matches!(read, Ok(1..)) || output.write_all(&buffer).await.is_err() {
                return drop(output.shutdown().await);
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no check has failed")
    }
}
