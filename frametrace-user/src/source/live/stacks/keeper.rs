//! The process that reads the stack ring, and keeps a resolver at work on it.
//!
//! It parses nothing that an app wrote, so it outlives a resolver that hangs or dies. It also lists
//! the mappings, which takes a lock of the app's that the resolver, at idle priority, must not hold.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use anyhow::{Context, Result, bail};
use aya::maps::{Map, RingBuf};
use frametrace_ebpf::stacks::{Head, PAGE_BYTES, Punctual, flag};
use prost::Message;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::ClockId;
use zerocopy::FromBytes;

use super::channel::{Channel, Received};
use super::child::Child;
use super::mappings::Lister;
use super::queue::{Assignment, Queue, StackCopy};
use super::resolver;
use crate::bounded::BoundedMap;
use crate::source::live::clock_ns;
use crate::source::live::courtesy::{CpuShare, use_small_pages};

/// These start a message with one number: how many stacks were left out, or when the oldest that is
/// overdue was copied. No protobuf starts so.
pub const LEFT_OUT: u8 = 0;
pub const BACKLOG: u8 = 1;
/// No episode is told sooner than this after its stacks.
const BACKLOG_NS: u64 = 250_000_000;

/// Further samples are left out.
const MAX_HELD: usize = 64;
/// A resolver that has run for this long on one stack, or has not run at all, has hung.
const MAX_ANSWER_NS: u64 = 2_000_000_000;
/// One that gets under a fiftieth of this time at idle priority has no idle time to run in, and would not
/// finish while its hitch waits. Its priority cannot be raised, so another takes over.
const STARVED_NS: u64 = 250_000_000;
/// That is done at once only if bystanders have run within the first of these times. Otherwise its share
/// would come out of the late thread's own, so it waits for up to the second for that to finish.
const RIVALRY_NS: u64 = 1_000_000_000;
const PATIENCE_NS: u64 = 3_000_000_000;
/// For this long after a stack that had to wait for a CPU, no bystander's is begun: it may be of a large
/// binary, and would then hold up the late threads' for seconds.
const BUSY_NS: u64 = 500_000_000;
/// By this age, the episode of a bystander's stack has been told.
const STALE_NS: u64 = 5_000_000_000;
/// A resolver with nothing to do for this long ends, and so gives back its memory.
const MAX_IDLE_NS: u64 = 20_000_000_000;
/// One that has served this many processes holds the binaries of many that have gone, and so ends sooner.
const MANY_PROCESSES: usize = 64;
const LADEN_IDLE_NS: u64 = 2_000_000_000;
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
    let child = Child::fork(c"stack-keeper", CpuShare::Even, &kept, move || {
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
        for _ in 0..MAX_HELD {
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

struct ResolverProcess {
    channel: Channel,
    child: Child,
    share: CpuShare,
    task: Option<Assignment>,
    /// When it was given that, and its CPU clock then.
    begun_ns: (u64, u64),
    /// When it was last seen to have run, and its CPU clock then.
    progress_ns: (u64, u64),
    /// When it is next looked at.
    deadline_ns: u64,
    /// The processes whose stacks it has named.
    served: BoundedMap<u32, (), MANY_PROCESSES>,
}

struct Keeper {
    lister: Lister,
    output: Channel,
    /// Sleeps in a frame that may yet be punctual.
    held: Vec<StackCopy>,
    /// Records that belong to a copy which is yet to come, by its thread and time.
    annexes: BoundedMap<(u32, u64), Vec<u8>, MAX_HELD>,
    queued: Queue,
    /// Stacks that the parent has not yet been told of.
    left_out: u64,
    /// The backlog that it was last told of, and when.
    told_ns: (u64, u64),
    resolver: Option<ResolverProcess>,
    busy_until_ns: u64,
    /// When a bystander was last seen to run.
    bystander_ns: u64,
    /// For the next resolver.
    share: CpuShare,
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
            annexes: BoundedMap::default(),
            queued: Queue::default(),
            left_out: 0,
            told_ns: (0, 0),
            resolver: None,
            busy_until_ns: 0,
            bystander_ns: 0,
            share: CpuShare::Idle,
            suspect: None,
            shunned: VecDeque::new(),
        }
    }

    fn take(&mut self, record: &[u8]) {
        if let Ok(Punctual { time_ns, tid }) = Punctual::read_from_bytes(record) {
            self.held
                .retain(|it| u64::from(it.head.tid) != tid || it.head.hold_until_ns <= time_ns);
        } else if let Ok((head, _)) = Head::read_from_prefix(record)
            && head.flags & (flag::HAS_SCRIPTS | flag::IS_WINDOWS_STACK) != 0
        {
            // Pages that could not be read hold whatever was in the ring before.
            let end = match head.flags & flag::HAS_SCRIPTS {
                0 => size_of::<Head>() + head.page_count as usize * PAGE_BYTES,
                _ => record.len(),
            };
            let annex = record.get(..end).unwrap_or_default();
            self.annexes.insert((head.tid, head.time_ns), annex.into());
        } else if let Ok((head, pages)) = Head::read_from_prefix(record)
            && let Some(stack) = pages.get(..head.page_count as usize * PAGE_BYTES)
        {
            // frametrace's own code is no use to a reader, and its symbols are many.
            if head.flags & flag::IS_BYSTANDER != 0
                && head.pid == std::os::unix::process::parent_id()
            {
                return;
            }
            let sample = StackCopy {
                stack: stack.into(),
                annex: self
                    .annexes
                    .remove(&(head.tid, head.time_ns))
                    .unwrap_or_default(),
                head,
            };
            if head.hold_until_ns == 0 {
                self.enqueue(sample);
            } else if self.held.len() < MAX_HELD {
                self.held.push(sample);
            } else {
                self.left_out += 1;
            }
        }
    }

    fn enqueue(&mut self, sample: StackCopy) {
        if sample.head.flags & flag::IS_BYSTANDER != 0 {
            self.bystander_ns = sample.head.time_ns;
        }
        let mappings = self.lister.mappings_for(&sample.head);
        self.left_out += u64::from(!self.queued.push((sample, mappings)));
    }

    fn step(&mut self, now_ns: u64) {
        let is_due = |sample: &mut StackCopy| sample.head.hold_until_ns <= now_ns;
        for sample in self.held.extract_if(.., is_due).collect::<Vec<_>>() {
            self.enqueue(sample);
        }
        self.shunned.retain(|&(_, until_ns)| until_ns > now_ns);
        self.collect_answer(now_ns);
        while self.resolver.as_ref().is_none_or(|it| it.task.is_none())
            && let Some(task) = self.queued.pop(now_ns >= self.busy_until_ns)
        {
            let head = task.0.head;
            if head.flags & flag::IS_BYSTANDER != 0 && head.time_ns + STALE_NS < now_ns {
                self.left_out += 1;
            } else if let Err(shortfall) = self.assign(task, now_ns) {
                self.give_up(&head, shortfall);
            }
        }
        self.tell_parent(now_ns);
    }

    fn tell_parent(&mut self, now_ns: u64) {
        let tell = |kind, number: u64| {
            self.output
                .send(&[&[kind][..], &number.to_ne_bytes()].concat())
        };
        if self.left_out != 0 && tell(LEFT_OUT, self.left_out) {
            self.left_out = 0;
        }
        let begun = self.resolver.iter().flat_map(|it| &it.task);
        let oldest_ns = self.queued.oldest_ns(begun);
        let since_ns = oldest_ns
            .filter(|ns| ns + BACKLOG_NS <= now_ns)
            .unwrap_or(0);
        let (told_since_ns, told_ns) = self.told_ns;
        let is_news = since_ns == 0 || told_since_ns == 0 || told_ns + BACKLOG_NS <= now_ns;
        if since_ns != told_since_ns && is_news && tell(BACKLOG, since_ns) {
            self.told_ns = (since_ns, now_ns);
        }
    }

    fn next_step_ns(&self) -> Option<u64> {
        let held = self.held.iter().map(|sample| sample.head.hold_until_ns);
        let resolver = self.resolver.iter().map(|it| it.deadline_ns);
        let is_idle = self.resolver.as_ref().is_none_or(|it| it.task.is_none());
        let put_off = (is_idle && !self.queued.is_empty()).then_some(self.busy_until_ns);
        held.chain(resolver).chain(put_off).min()
    }

    fn collect_answer(&mut self, now_ns: u64) {
        let Some(resolver) = &mut self.resolver else {
            return;
        };
        let shortfall = match resolver.channel.try_receive() {
            Received::Message(answer) => {
                self.left_out += u64::from(!self.output.send(answer));
                if resolver.share == CpuShare::Small && resolver.has_mostly_waited(now_ns) {
                    self.busy_until_ns = now_ns + BUSY_NS;
                }
                if let Some((sample, _)) = resolver.task.take() {
                    resolver.served.insert(sample.head.pid, ());
                }
                let is_laden = resolver.served.len() == MANY_PROCESSES;
                resolver.deadline_ns = now_ns + if is_laden { LADEN_IDLE_NS } else { MAX_IDLE_NS };
                self.suspect = None;
                return;
            }
            Received::Nothing if now_ns < resolver.deadline_ns => return,
            Received::Nothing => {
                match resolver.check(now_ns, now_ns < self.bystander_ns + RIVALRY_NS) {
                    Health::Working => return,
                    Health::Starved => {
                        let task = self.resolver.take().and_then(|resolver| resolver.task);
                        task.into_iter().for_each(|task| self.queued.put_back(task));
                        (self.share, self.busy_until_ns) = (CpuShare::Small, now_ns + BUSY_NS);
                        return;
                    }
                    Health::Over => HUNG,
                }
            }
            Received::Closed => DIED,
        };
        let Some((StackCopy { head, .. }, _)) = self.resolver.take().and_then(|it| it.task) else {
            self.share = CpuShare::Idle;
            return self.lister.forget();
        };
        self.give_up(&head, shortfall);
        if self.suspect.replace(head.pid) == Some(head.pid) {
            self.shunned.truncate(MAX_SHUNNED - 1);
            self.shunned.push_front((head.pid, now_ns + SHUNNED_NS));
        }
    }

    fn assign(&mut self, task: Assignment, now_ns: u64) -> Result<(), &'static str> {
        let (sample, mappings) = &task;
        if self.shunned.iter().any(|&(pid, _)| pid == sample.head.pid) {
            return Err(SHUNNED);
        }
        let mut resolver = match self.resolver.take() {
            Some(resolver) => resolver,
            None => {
                ResolverProcess::start(self.share).map_err(|_| "no resolver could be started")?
            }
        };
        let request = resolver::request(sample, mappings);
        if !resolver.channel.send(&request) {
            return Err(DIED);
        }
        resolver.begun_ns = (now_ns, resolver.child.cpu_ns());
        resolver.progress_ns = resolver.begun_ns;
        (resolver.task, resolver.deadline_ns) = (Some(task), now_ns + STARVED_NS);
        self.resolver = Some(resolver);
        Ok(())
    }

    fn give_up(&mut self, head: &Head, shortfall: &str) {
        let sample = resolver::sample(head, Vec::new(), shortfall.into());
        self.left_out += u64::from(!self.output.send(&sample.encode_to_vec()));
    }
}

enum Health {
    Working,
    Starved,
    /// It has hung, or has had nothing to do for long.
    Over,
}

impl ResolverProcess {
    fn start(share: CpuShare) -> std::io::Result<ResolverProcess> {
        let (channel, requests) = Channel::pair()?;
        let kept = [requests.as_fd().as_raw_fd()];
        let child = Child::fork(c"stack-resolver", share, &kept, || {
            resolver::serve(requests, share)
        })?;
        Ok(ResolverProcess {
            channel,
            child,
            share,
            task: None,
            begun_ns: (0, 0),
            progress_ns: (0, 0),
            deadline_ns: 0,
            served: BoundedMap::default(),
        })
    }

    /// Over its present task.
    fn has_mostly_waited(&self, now_ns: u64) -> bool {
        let ran_ns = self.child.cpu_ns().saturating_sub(self.begun_ns.1);
        now_ns - self.begun_ns.0 > 3 * ran_ns + 2_000_000
    }

    /// Its deadline has passed with no answer.
    fn check(&mut self, now_ns: u64, has_rivals: bool) -> Health {
        let (cpu_ns, (ran_ns, earlier_cpu_ns)) = (self.child.cpu_ns(), self.progress_ns);
        if cpu_ns > earlier_cpu_ns {
            self.progress_ns = (now_ns, cpu_ns);
        }
        self.deadline_ns = now_ns + STARVED_NS;
        let has_hung = cpu_ns.saturating_sub(self.begun_ns.1) >= MAX_ANSWER_NS
            || now_ns - self.progress_ns.0 >= MAX_ANSWER_NS;
        let is_starved = cpu_ns.saturating_sub(earlier_cpu_ns) * 50 < now_ns - ran_ns;
        match self.task {
            Some(_) if self.share == CpuShare::Idle && is_starved => {
                match has_rivals || now_ns - self.begun_ns.0 >= PATIENCE_NS {
                    true => Health::Starved,
                    false => Health::Working,
                }
            }
            Some(_) if !has_hung => Health::Working,
            _ => Health::Over,
        }
    }
}
