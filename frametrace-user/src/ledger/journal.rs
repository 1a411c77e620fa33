//! What some threads did for a while.

use std::collections::{BTreeMap, BTreeSet};

use frametrace_ebpf::speed::is_slow;

use crate::event::{self, Policy, Sleep, bounded_text, hindrance, signed_ns};
use crate::known;
use crate::model::Actor;

/// Twelve days. Capping what a file says leaves room to add times without overflow.
const MAX_MICROSECONDS: i64 = 1 << 40;
/// As many as the kernel allows.
const MAX_CPUS: u32 = 8192;

/// A thread slept from `start_ns`, was queued from `woken_ns`, and ran again at `end_ns`.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    pub start_ns: i64,
    pub woken_ns: i64,
    pub end_ns: i64,
    pub sleep: Sleep,
    pub site: u32,
    /// 0 for an interrupt.
    pub waker: u32,
    pub throttled: bool,
    pub cpu: u32,
    /// `end_ns` is only when it was last looked at.
    pub is_ongoing: bool,
}

/// Thread 0 is an idle CPU.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub tid: u32,
    pub cpu: u32,
    pub start_ns: i64,
    pub end_ns: i64,
    /// Its CPU's clock and the thread's usual one, if it was slow.
    pub speeds: Option<[u32; 2]>,
}

/// See [`event::Hindrance`].
#[derive(Clone, Copy, Debug)]
pub struct Hindrance {
    pub during: Run,
    pub kind: hindrance::Kind,
    pub source: u32,
}

#[derive(Default)]
pub struct Thread {
    /// `None` if its name was lost.
    pub actor: Option<Actor>,
    /// Equal for the processes of one program; `None` for the kernel.
    pub family: Option<u32>,
    /// The cgroup whose CPU quota last held it back.
    pub throttled_by: Option<String>,
    pub policy: Policy,
    pub nice: i32,
    /// In time order, with no overlap.
    pub waits: Vec<Wait>,
    /// Before this, its waits may be missing.
    pub followed_since_ns: i64,
    /// The end of its last wait or run.
    pub seen_until_ns: i64,
}

pub struct Journal {
    pub from_ns: i64,
    pub until_ns: i64,
    /// After this, waits are left out.
    pub thinned_ns: Option<i64>,
    /// It will be added to.
    pub is_open: bool,
    /// Where only flips are seen: the thread that they wake, which a source lists first.
    pub listener: Option<u32>,
    pub threads: BTreeMap<u32, Thread>,
    pub runs: Vec<Run>,
    pub hindrances: Vec<Hindrance>,
    /// See [`event::Journal::untimed_handler_us`].
    pub untimed_handler_ns: i64,
    pub speeds_are_khz: bool,
    pub small_cpus: BTreeSet<u32>,
    pub lines: usize,
    series: u32,
    next_part: u32,
}

impl Wait {
    pub fn asleep_ns(&self) -> i64 {
        self.woken_ns - self.start_ns
    }

    /// Whether the thread chose to sleep, and would not have gone on if it could.
    pub fn is_willing(&self) -> bool {
        use Sleep::{Disk, Gpu, Memory, None, Stopped, Uninterruptible};
        !matches!(
            self.sleep,
            None | Disk | Gpu | Memory | Stopped | Uninterruptible
        )
    }
}

impl Journal {
    /// The journal that `part` begins, with nothing in it yet.
    pub fn new(part: &event::Journal) -> Self {
        let from_ns = signed_ns(part.from_ns);
        Self {
            from_ns,
            until_ns: from_ns,
            thinned_ns: None,
            is_open: false,
            listener: part.threads.first().map(|thread| thread.tid),
            threads: BTreeMap::new(),
            runs: Vec::new(),
            hindrances: Vec::new(),
            untimed_handler_ns: i64::from(part.untimed_handler_us) * 1000,
            speeds_are_khz: part.speeds_are_khz,
            small_cpus: BTreeSet::new(),
            lines: 0,
            series: part.series,
            next_part: 0,
        }
    }

    pub fn is_continued_by(&self, time_ns: i64, part: &event::Journal) -> bool {
        let follows = match part.series {
            0 => self.until_ns == time_ns,
            _ => self.next_part == part.part,
        };
        follows && (self.series, self.from_ns) == (part.series, signed_ns(part.from_ns))
    }

    /// A thread's waits that overlap a span.
    pub fn waits(&self, tid: u32, from_ns: i64, to_ns: i64) -> &[Wait] {
        let waits = self
            .threads
            .get(&tid)
            .map_or(&[][..], |thread| &thread.waits);
        let waits = &waits[waits.partition_point(|wait| wait.end_ns <= from_ns)..];
        &waits[..waits.partition_point(|wait| wait.start_ns < to_ns)]
    }

    pub fn actor(&self, tid: u32) -> Option<&Actor> {
        self.threads.get(&tid)?.actor.as_ref()
    }

    pub fn family(&self, tid: u32) -> Option<u32> {
        self.threads.get(&tid)?.family
    }

    pub fn is_bus(&self, tid: u32) -> bool {
        let name = self.actor(tid).map(|it| it.process.as_str());
        name.is_some_and(known::is_bus)
    }

    pub fn extend(&mut self, until_ns: i64, part: &event::Journal) {
        // The parts of one moment are one slice, with one start.
        let sliced_ns = std::mem::replace(&mut self.until_ns, until_ns);
        if sliced_ns != until_ns {
            for thread in self.threads.values_mut() {
                thread.waits.pop_if(|wait| wait.is_ongoing);
            }
        }
        if part.is_thinned {
            self.thinned_ns.get_or_insert(sliced_ns);
        }
        (self.is_open, self.next_part) = (part.is_open, part.part.wrapping_add(1));
        let waits = part.waits.iter().filter(|wait| !wait.ongoing).count();
        let runs = part.runs.iter().filter(|run| !run.ongoing).count();
        self.lines += part.threads.len() + waits + runs + part.hindrances.len();
        self.small_cpus
            .extend(part.small_cpus.iter().filter(|&&cpu| cpu < MAX_CPUS));
        let from_ns = self.from_ns;
        let span_ns = |span_us: u64| span_us.min(MAX_MICROSECONDS as u64) as i64 * 1000;
        let time_ns = |us: i64| from_ns + us.clamp(-MAX_MICROSECONDS, MAX_MICROSECONDS) * 1000;
        for named in &part.threads {
            let thread = self.threads.entry(named.tid).or_default();
            if thread.actor.is_none() {
                thread.followed_since_ns = sliced_ns.max(from_ns + span_ns(named.unseen_us));
            }
            thread.family = (named.family != 0).then_some(named.family);
            thread.throttled_by = bounded_text(&named.throttled_by);
            (thread.policy, thread.nice) = (named.policy(), named.nice);
            thread.actor = Some(Actor {
                is_kernel: named.family == 0,
                pid: named.pid,
                process: bounded_text(&named.process).unwrap_or_default(),
                tid: Some(named.tid),
                thread: bounded_text(&named.name),
            });
        }
        for wait in &part.waits {
            // The sums of short waits are laid out as one wait at the end of their span.
            let end_ns = time_ns(wait.end_us);
            let woken_ns = end_ns - span_ns(wait.queued_us);
            self.threads.entry(wait.tid).or_default().waits.push(Wait {
                start_ns: woken_ns - span_ns(wait.asleep_us),
                woken_ns,
                end_ns,
                sleep: wait.sleep(),
                site: wait.site,
                waker: wait.waker,
                throttled: wait.throttled,
                cpu: wait.cpu,
                is_ongoing: wait.ongoing,
            });
        }
        for run in &part.runs {
            let (tid, cpu, end_ns) = (run.tid, run.cpu, time_ns(run.end_us));
            let start_ns = end_ns - span_ns(run.span_us);
            let whole = Run {
                tid,
                cpu,
                start_ns,
                end_ns,
                speeds: is_slow(run.speed, run.usual_speed).then_some([run.speed, run.usual_speed]),
            };
            self.runs.extend((!run.ongoing).then_some(whole));
            let thread = self.threads.entry(tid).or_default();
            thread.seen_until_ns = thread.seen_until_ns.max(end_ns);
        }
        let hindrances = part.hindrances.iter().map(|hindrance| Hindrance {
            during: Run {
                tid: hindrance.tid,
                cpu: hindrance.cpu,
                start_ns: time_ns(hindrance.end_us) - span_ns(hindrance.span_us),
                end_ns: time_ns(hindrance.end_us),
                speeds: None,
            },
            kind: hindrance.kind(),
            source: hindrance.source,
        });
        self.hindrances.extend(hindrances);
        for thread in self.threads.values_mut() {
            thread.waits.sort_by_key(|wait| wait.end_ns);
            // Only the last can be going on, so that these add nothing to its size.
            let last_ns = thread.waits.last().map(|wait| wait.end_ns);
            thread
                .waits
                .dedup_by(|later, earlier| later.is_ongoing && earlier.is_ongoing);
            thread
                .waits
                .retain(|wait| !wait.is_ongoing || Some(wait.end_ns) == last_ns);
            let mut ran_ns = i64::MIN;
            for wait in &mut thread.waits {
                (wait.start_ns, wait.woken_ns) =
                    (wait.start_ns.max(ran_ns), wait.woken_ns.max(ran_ns));
                ran_ns = wait.end_ns;
            }
            thread.seen_until_ns = thread.seen_until_ns.max(ran_ns);
        }
    }
}
