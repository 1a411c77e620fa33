//! A thread of the workload's own, for which its drawing thread waits.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;

pub const WORKER: &str = "worker";
pub const LOCK_HOLDER: &str = "lock-holder";

/// It takes a mutex for the length of each job.
pub struct Helper {
    ends_ns: Sender<u64>,
    has_begun: Receiver<()>,
    lock: Arc<Mutex<()>>,
}

impl Helper {
    /// `job` passes the time until the one that it is given.
    pub fn spawn(name: &str, job: fn(u64)) -> Result<Helper> {
        let ((ends_ns, requests), (begun, has_begun)) = (channel(), channel());
        let lock = Arc::new(Mutex::new(()));
        let shared = lock.clone();
        thread::Builder::new().name(name.into()).spawn(move || {
            for end_ns in requests {
                let _held = shared.lock();
                let _ = begun.send(());
                job(end_ns);
            }
        })?;
        Ok(Helper {
            ends_ns,
            has_begun,
            lock,
        })
    }

    /// Starts a job, and waits for the mutex.
    pub fn wait_until(&self, end_ns: u64) -> Result<()> {
        self.ends_ns.send(end_ns)?;
        self.has_begun.recv()?;
        drop(self.lock.lock());
        Ok(())
    }
}
