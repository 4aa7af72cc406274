//! The clock and the disk, and the broker's process that runs on them.

use std::cell::RefCell;
use std::rc::Rc;

use weir_store::StoreError;
use weir_store::disk::SimulatedDisk;

use super::process::Process;

/// When every rig starts.
pub const START_MS: u64 = 1_800_000_000_000;

pub(super) type SharedMachine = Rc<RefCell<Machine>>;

pub(super) struct Machine {
    pub process: Process,
    pub disk: SimulatedDisk,
    pub now_ms: u64,
    /// Without this, an error of the store is a panic.
    pub expects_disk_faults: bool,
    /// The error that has ended the process. Nothing happens until the process is started again.
    pub failure: Option<StoreError>,
    starts: u64,
}

impl Machine {
    pub(super) fn new(disk: SimulatedDisk) -> Self {
        let process = Process::start(&disk, 0, START_MS).expect("a new store opens");
        Self { process, disk, now_ms: START_MS, expects_disk_faults: false, failure: None, starts: 0 }
    }

    /// Replaces the process by one that recovers from the disk.
    pub(super) fn restart(&mut self) {
        self.starts += 1;
        self.process = Process::start(&self.disk, self.starts, self.now_ms).expect("the store opens");
        self.failure = None;
        self.run();
    }

    pub(super) fn run(&mut self) {
        if self.failure.is_none()
            && let Err(error) = self.process.run(self.now_ms)
        {
            assert!(self.expects_disk_faults, "the store has failed: {error}");
            self.failure = Some(error);
        }
    }
}
