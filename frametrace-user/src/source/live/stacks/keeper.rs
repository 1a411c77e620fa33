//! The process that reads the stack ring, and keeps a resolver at work on it.
//!
//! It parses nothing that an app wrote, so it outlives a resolver that hangs or dies. It also lists
//! the mappings, which takes a lock of the app's that the resolver, at idle priority, must not hold.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use aya::maps::{Map, RingBuf};
use frametrace_ebpf::stacks::{Head, PAGE_BYTES, Punctual};
use prost::Message;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::ClockId;
use zerocopy::{FromBytes, IntoBytes};

use super::channel::{Channel, Received};
use super::child::Child;
use super::mappings::Lister;
use super::resolver;
use crate::source::live::clock_ns;
use crate::source::live::courtesy::use_small_pages;

/// For each of the two queues. Further samples are left out.
const MAX_QUEUED: usize = 64;
/// A hitch waits no longer for its stacks.
const MAX_ANSWER_NS: u64 = 2_000_000_000;
/// A resolver with nothing to do for this long ends, and so gives back its memory.
const MAX_IDLE_NS: u64 = 20_000_000_000;
/// A process whose stacks have twice in a row been the end of a resolver gets none for this long.
const SHUNNED_NS: u64 = 30_000_000_000;
const MAX_SHUNNED: usize = 64;
const HUNG: &str = "the resolver took over 2 s on this stack";
const DIED: &str = "the resolver died on this stack";
const SHUNNED: &str = "the resolver has lately hung or died on this process's files";

pub fn start(ring: Map, lister: OwnedFd) -> Result<(Channel, Child)> {
    let (ours, output) = Channel::pair()?;
    let Map::RingBuf(data) = &ring else {
        bail!("their ring is of another kind");
    };
    let kept = [data.fd().as_fd(), lister.as_fd(), output.as_fd()].map(|it| it.as_raw_fd());
    let child = Child::fork(c"stack-keeper", libc::SCHED_BATCH, &kept, move || {
        use_small_pages();
        // SAFETY: it runs no code. Resolvers that end are then collected by the kernel.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
        // The parent warns when this ends.
        let _ = serve(ring, Keeper::new(Lister::new(lister), output));
    });
    Ok((ours, child.context("cannot start their reader")?))
}

fn serve(ring: Map, mut keeper: Keeper) -> Result<()> {
    let mut ring = RingBuf::try_from(ring)?;
    loop {
        let now_ns = clock_ns(ClockId::Monotonic);
        for _ in 0..MAX_QUEUED {
            let Some(record) = ring.next() else { break };
            keeper.take(&record);
        }
        keeper.step(now_ns);
        let wait_ns = keeper.next_step_ns().map(|it| it.saturating_sub(now_ns));
        let timeout = wait_ns.map(|wait_ns| Timespec {
            tv_sec: (wait_ns / 1_000_000_000).cast_signed(),
            tv_nsec: (wait_ns % 1_000_000_000) as _,
        });
        let mut watched = vec![
            PollFd::new(&keeper.output, PollFlags::empty()),
            PollFd::new(&ring, PollFlags::IN),
        ];
        let resolver = keeper.resolver.iter();
        watched.extend(resolver.map(|it| PollFd::new(&it.channel, PollFlags::IN)));
        rustix::io::retry_on_intr(|| poll(&mut watched, timeout.as_ref()))?;
        if !watched[0].revents().is_empty() {
            return Ok(());
        }
    }
}

struct Sample {
    head: Head,
    stack: Vec<u8>,
}

struct Resolver {
    channel: Channel,
    _child: Child,
    /// What it is working on.
    task: Option<Head>,
    deadline_ns: u64,
}

struct Keeper {
    lister: Lister,
    output: Channel,
    /// Sleeps in a frame that may yet be punctual.
    held: Vec<Sample>,
    /// With their processes' mappings.
    queued: VecDeque<(Sample, Rc<[u8]>)>,
    resolver: Option<Resolver>,
    /// The process of the last stack, if that was the end of a resolver.
    suspect: Option<u32>,
    /// Each process, and until when.
    shunned: VecDeque<(u32, u64)>,
}

impl Keeper {
    fn new(lister: Lister, output: Channel) -> Self {
        Self {
            lister,
            output,
            held: Vec::new(),
            queued: VecDeque::new(),
            resolver: None,
            suspect: None,
            shunned: VecDeque::new(),
        }
    }

    fn take(&mut self, record: &[u8]) {
        if let Ok(Punctual { tid }) = Punctual::read_from_bytes(record) {
            self.held.retain(|sample| sample.head.tid != tid);
        } else if let Ok((head, pages)) = Head::read_from_prefix(record)
            && let Some(stack) = pages.get(..head.page_count as usize * PAGE_BYTES)
        {
            let stack = stack.to_vec();
            if head.hold_until_ns == 0 {
                self.enqueue(Sample { head, stack });
            } else if self.held.len() < MAX_QUEUED {
                self.held.push(Sample { head, stack });
            }
        }
    }

    fn enqueue(&mut self, sample: Sample) {
        if self.queued.len() < MAX_QUEUED {
            let mappings = self.lister.mappings_for(&sample.head);
            self.queued.push_back((sample, mappings));
        }
    }

    fn step(&mut self, now_ns: u64) {
        let is_due = |sample: &mut Sample| sample.head.hold_until_ns <= now_ns;
        for sample in self.held.extract_if(.., is_due).collect::<Vec<_>>() {
            self.enqueue(sample);
        }
        self.shunned.retain(|&(_, until_ns)| until_ns > now_ns);
        self.collect_answer(now_ns);
        while self.resolver.as_ref().is_none_or(|it| it.task.is_none())
            && let Some((sample, mappings)) = self.queued.pop_front()
        {
            if let Err(shortfall) = self.assign(&sample, &mappings, now_ns) {
                self.give_up(&sample.head, shortfall);
            }
        }
    }

    fn next_step_ns(&self) -> Option<u64> {
        let held = self.held.iter().map(|sample| sample.head.hold_until_ns);
        let resolver = self.resolver.iter().map(|it| it.deadline_ns);
        held.chain(resolver).min()
    }

    fn collect_answer(&mut self, now_ns: u64) {
        let Some(resolver) = &mut self.resolver else {
            return;
        };
        let shortfall = match resolver.channel.try_receive() {
            Received::Message(answer) => {
                self.output.send(answer);
                (resolver.task, resolver.deadline_ns) = (None, now_ns + MAX_IDLE_NS);
                self.suspect = None;
                return;
            }
            Received::Nothing if now_ns < resolver.deadline_ns => return,
            Received::Nothing => HUNG,
            Received::Closed => DIED,
        };
        let Some(head) = self.resolver.take().and_then(|resolver| resolver.task) else {
            return self.lister.forget();
        };
        self.give_up(&head, shortfall);
        if self.suspect.replace(head.pid) == Some(head.pid) {
            self.shunned.truncate(MAX_SHUNNED - 1);
            self.shunned.push_front((head.pid, now_ns + SHUNNED_NS));
        }
    }

    fn assign(
        &mut self,
        sample: &Sample,
        mappings: &[u8],
        now_ns: u64,
    ) -> Result<(), &'static str> {
        if self.shunned.iter().any(|&(pid, _)| pid == sample.head.pid) {
            return Err(SHUNNED);
        }
        let mut resolver = match self.resolver.take() {
            Some(resolver) => resolver,
            None => Resolver::start().map_err(|_| "no resolver could be started")?,
        };
        let request = [sample.head.as_bytes(), &sample.stack, mappings].concat();
        if !resolver.channel.send(&request) {
            return Err(DIED);
        }
        (resolver.task, resolver.deadline_ns) = (Some(sample.head), now_ns + MAX_ANSWER_NS);
        self.resolver = Some(resolver);
        Ok(())
    }

    fn give_up(&self, head: &Head, shortfall: &str) {
        let sample = resolver::sample(head, Vec::new(), shortfall.into());
        self.output.send(&sample.encode_to_vec());
    }
}

impl Resolver {
    fn start() -> std::io::Result<Resolver> {
        let (channel, requests) = Channel::pair()?;
        let kept = [requests.as_fd().as_raw_fd()];
        let _child = Child::fork(c"stack-resolver", libc::SCHED_IDLE, &kept, || {
            resolver::serve(requests);
        })?;
        Ok(Resolver {
            channel,
            _child,
            task: None,
            deadline_ns: 0,
        })
    }
}
