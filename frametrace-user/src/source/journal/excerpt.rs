//! Keeps, of all that every thread did in a window, what can bear on its frames.

use std::cell::RefCell;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Line, Window};
use crate::event::{self, Event, Journal, Kind, Sleep, Thread, hindrance, signed_ns};
use crate::known;
use crate::ledger::calls::{LEAST_CALL_NS, LEAST_CALLS, passing_ns};
use crate::model::MAX_HOPS;

/// Threads, and their lines, that one journal has room for. As many again may be named as rivals.
const MAX_THREADS: usize = 512;
const MAX_LINES: usize = 1 << 15;
/// A longer journal is sent in parts, each of which a recording can hold.
const MAX_LINES_PER_PART: usize = 1000;
/// Whoever held the CPU during a shorter wait for it is of no interest.
const LEAST_QUEUED_NS: u64 = 1_000_000;

/// Knows the threads. Most of a machine's are only asked for their family.
pub trait Directory {
    fn describe(&self, tid: u32) -> Option<Thread>;

    fn family(&self, tid: u32) -> Option<u32> {
        Some(self.describe(tid)?.family)
    }

    /// Whether it is an efficiency core.
    fn is_small(&self, _cpu: u32) -> bool {
        false
    }
}

impl<F: Fn(u32) -> Option<Thread>> Directory for F {
    fn describe(&self, tid: u32) -> Option<Thread> {
        self(tid)
    }
}

/// Cuts one journal, whole or slice by slice.
#[derive(Default)]
pub struct Cutter {
    /// The threads of which every line is kept.
    pub involved: BTreeSet<u32>,
    /// A thread has been left out for want of room.
    pub is_full: bool,
    named: BTreeSet<u32>,
    sites: Vec<u32>,
}

/// `lines` are all that ended in the window or since, in any order. Returns whether there was room for all.
pub fn excerpt(
    window: &Window,
    lines: &[Line],
    directory: &impl Directory,
    events: &mut Vec<Event>,
) -> bool {
    let mut cutter = Cutter::default();
    cutter.involve(window, lines, directory);
    let parts = cutter.cut(window, lines, directory).into_iter();
    events.extend(parts.map(|part| event::at(window.until_ns, Kind::Journal(part.into()))));
    !cutter.is_full
}

fn overlaps(line: &Line, window: &Window) -> bool {
    line.end_ns >= window.from_ns && line.end_ns.saturating_sub(line.span_ns) < window.until_ns
}

fn by_thread<'a>(window: &Window, lines: &'a [Line]) -> FxHashMap<u32, Vec<&'a Line>> {
    let mut by_thread: FxHashMap<u32, Vec<&Line>> = FxHashMap::default();
    for line in lines.iter().filter(|line| overlaps(line, window)) {
        by_thread.entry(line.tid).or_default().push(line);
    }
    by_thread
}

/// The threads to which no waker leads: those that a bus woke as a long call began, and those that fell
/// asleep on a server as it got stuck.
fn far_ends<'a>(
    own: impl Iterator<Item = &'a Line>,
    window: &Window,
    lines: &[Line],
    directory: &impl Directory,
) -> Vec<u32> {
    let start_ns = |line: &Line| line.end_ns.saturating_sub(line.span_ns);
    let mut tids = Vec::new();
    for long in own
        .filter(|it| signed_ns(it.span_ns) >= LEAST_CALL_NS)
        .take(MAX_THREADS)
    {
        let slack_ns = passing_ns(signed_ns(long.span_ns)).cast_unsigned();
        let is_then = |time_ns: u64| time_ns.abs_diff(start_ns(long)) <= slack_ns;
        let is_bus = |tid: &u32| {
            directory
                .describe(*tid)
                .is_some_and(|it| known::is_bus(&it.process))
        };
        let bus = long.awaited().filter(is_bus);
        let is_stuck = window.servers.contains(&long.tid)
            && long.wait.is_none_or(|it| it.sleep != Sleep::EventLoop);
        if bus.is_some() || is_stuck {
            let is_far_end = |line: &&Line| {
                line.wait.is_some_and(|wait| match bus {
                    Some(bus) => wait.waker == bus && is_then(start_ns(line) + wait.asleep_ns),
                    None => wait.waker == long.tid && is_then(start_ns(line)),
                })
            };
            tids.extend(lines.iter().filter(is_far_end).map(|line| line.tid));
        }
    }
    tids
}

impl Cutter {
    /// Adds the window's threads and whoever woke them, and then the same for all threads of their apps
    /// and of the programs that those keep calling. Those that switch least come first, as a long run does.
    pub fn involve(&mut self, window: &Window, lines: &[Line], directory: &impl Directory) {
        let by_thread = by_thread(window, lines);
        let known = RefCell::new(FxHashMap::default());
        let family = |tid: u32| {
            let look_up = || directory.family(tid).filter(|&it| it != 0);
            *known.borrow_mut().entry(tid).or_insert_with(look_up)
        };
        let families_of =
            |tids: &[u32]| BTreeSet::from_iter(tids.iter().filter_map(|&tid| family(tid)));
        let servers = families_of(&window.servers);
        let apps = &families_of(&window.tids) - &servers;
        let is_call = |line: &&&Line| {
            let caller = line.wait.and_then(|it| family(it.waker));
            caller.is_some_and(|it| apps.contains(&it))
        };
        let called = by_thread
            .iter()
            .filter(|(_, lines)| lines.iter().filter(is_call).count() >= LEAST_CALLS);
        let called = families_of(&Vec::from_iter(called.map(|(&tid, _)| tid)));
        let families = &(&apps | &servers) | &called;
        let kin =
            (by_thread.keys()).filter(|&&tid| family(tid).is_some_and(|it| families.contains(&it)));
        let line_count = |tid: &u32| by_thread.get(tid).map_or(0, Vec::len);
        let mut kin = Vec::from_iter(kin.copied());
        kin.sort_by_key(|tid| (line_count(tid), *tid));
        let mut own = [&window.tids[..], &window.servers].concat();
        own.extend(std::mem::take(&mut self.involved));
        let own_lines = own.iter().chain(&kin).filter_map(|tid| by_thread.get(tid));
        let far_ends = far_ends(own_lines.flatten().copied(), window, lines, directory);
        let mut room = MAX_LINES;
        for mut newest in [own, far_ends, kin] {
            // One past the longest chain, so that the engine can tell that it goes on.
            for _ in 0..=MAX_HOPS + 1 {
                newest.retain(|tid| {
                    let is_new = self.admit(*tid, line_count(tid) <= room);
                    room -= if is_new { line_count(tid) } else { 0 };
                    is_new
                });
                let lines = newest.iter().filter_map(|tid| by_thread.get(tid)).flatten();
                newest = lines.filter_map(|line| line.awaited()).collect();
            }
        }
    }

    /// Adds the threads that `callers` woke, and that those woke in turn. A wait that has not ended
    /// has no waker, and these are whom it may be for.
    pub fn involve_callees(&mut self, mut callers: Vec<u32>, lines: &[Line]) {
        let mut reached = BTreeSet::from_iter(callers.iter().copied());
        for _ in 0..MAX_HOPS {
            let is_called = |line: &&Line| line.wait.is_some_and(|it| callers.contains(&it.waker));
            callers = lines
                .iter()
                .filter(is_called)
                .map(|line| line.tid)
                .collect();
            callers.retain(|&tid| reached.len() < MAX_THREADS && reached.insert(tid));
            callers.iter().for_each(|&tid| _ = self.admit(tid, true));
        }
    }

    /// Returns whether it is new, and has found room.
    fn admit(&mut self, tid: u32, do_lines_fit: bool) -> bool {
        if tid == 0 || self.involved.contains(&tid) {
            return false;
        }
        let has_room = do_lines_fit && self.involved.len() < MAX_THREADS;
        self.is_full |= !has_room;
        has_room && self.involved.insert(tid)
    }

    /// The lines of the threads that are involved, and of whoever kept those from a CPU. Never empty.
    pub fn cut(
        &mut self,
        window: &Window,
        lines: &[Line],
        directory: &impl Directory,
    ) -> Vec<Journal> {
        let (by_thread, involved) = (by_thread(window, lines), &self.involved);
        let own_lines = involved
            .iter()
            .filter_map(|tid| by_thread.get(tid))
            .flatten();
        let mut kept: Vec<&Line> = own_lines.copied().collect();
        let queues = kept.iter().filter_map(|line| {
            let queued_ns = line.wait?.queued_ns;
            let span_ns = line.end_ns.saturating_sub(queued_ns)..line.end_ns;
            (queued_ns >= LEAST_QUEUED_NS).then_some((line.cpu, span_ns))
        });
        let queues: Vec<_> = queues.collect();
        let may_delay_flips = |line: &Line| {
            use hindrance::Kind::{DisplayLock, SoftInterrupt, UntimedHandlers};
            line.hindrance.is_some_and(|(kind, _)| {
                !matches!(kind, DisplayLock | SoftInterrupt | UntimedHandlers)
            }) && overlaps(line, window)
        };
        let rivals = lines.iter().filter(|line| {
            let start_ns = line.end_ns.saturating_sub(line.span_ns);
            line.wait.is_none()
                && !involved.contains(&line.tid)
                && (may_delay_flips(line)
                    || queues.iter().any(|(cpu, queue)| {
                        *cpu == line.cpu && queue.start < line.end_ns && start_ns < queue.end
                    }))
        });
        kept.extend(rivals);

        let tids: BTreeSet<u32> = kept.iter().map(|line| line.tid).collect();
        let threads = involved.iter().chain(tids.difference(involved));
        let threads = threads
            .filter(|tid| !self.named.contains(tid))
            .filter_map(|&tid| directory.describe(tid));
        let mut threads =
            Vec::from_iter(threads.take((2 * MAX_THREADS).saturating_sub(self.named.len())));
        self.named.extend(threads.iter().map(|thread| thread.tid));
        let mut small_cpus = Vec::from_iter(BTreeSet::from_iter(kept.iter().map(|line| line.cpu)));
        small_cpus.retain(|&cpu| directory.is_small(cpu));
        let parts = (0..kept.len().div_ceil(MAX_LINES_PER_PART).max(1)).map(|part| {
            let mut journal = Journal {
                from_ns: window.from_ns,
                threads: std::mem::take(&mut threads),
                small_cpus: std::mem::take(&mut small_cpus),
                ..Journal::default()
            };
            for line in kept
                .iter()
                .skip(part * MAX_LINES_PER_PART)
                .take(MAX_LINES_PER_PART)
            {
                add(line, &mut self.sites, &mut journal);
            }
            journal
        });
        parts.collect()
    }
}

fn add(line: &Line, sites: &mut Vec<u32>, journal: &mut Journal) {
    let (tid, cpu, span_us) = (line.tid, line.cpu, line.span_ns / 1000);
    let end_us = line.end_ns.wrapping_sub(journal.from_ns).cast_signed() / 1000;
    if let Some((kind, source)) = line.hindrance {
        return journal.hindrances.push(event::Hindrance {
            tid,
            end_us,
            span_us,
            cpu,
            kind: kind.into(),
            source,
        });
    }
    let Some(wait) = line.wait else {
        return journal.runs.push(event::Run {
            tid,
            end_us,
            span_us,
            cpu,
            ongoing: line.is_ongoing,
            speed: line.speeds[0],
            usual_speed: line.speeds[1],
        });
    };
    // Numbered afresh, so that no part of an address is recorded.
    let site = sites
        .iter()
        .position(|&site| site == wait.site)
        .unwrap_or_else(|| {
            sites.push(wait.site);
            sites.len() - 1
        });
    let asleep_us = wait.asleep_ns / 1000;
    journal.waits.push(event::Wait {
        tid,
        end_us,
        span_us,
        asleep_us,
        queued_us: (wait.asleep_ns.saturating_add(wait.queued_ns)) / 1000 - asleep_us,
        sleep: wait.sleep.into(),
        site: if wait.site == 0 { 0 } else { site as u32 + 1 },
        waker: wait.waker,
        throttled: wait.throttled,
        ongoing: line.is_ongoing,
        cpu,
    });
}

#[cfg(test)]
mod tests {
    use super::super::LoggedWait;
    use super::*;
    use crate::event::Sleep;

    #[test]
    fn an_apps_own_crowd_leaves_room_for_the_late_threads_chain() {
        let [poster, service] = [1, 9000];
        let wait = |tid, waker| Line {
            tid,
            cpu: 0,
            end_ns: 900,
            span_ns: 800,
            wait: Some(LoggedWait {
                asleep_ns: 800,
                queued_ns: 0,
                sleep: Sleep::Futex,
                site: 0,
                waker,
                throttled: false,
            }),
            hindrance: None,
            speeds: [0; 2],
            is_ongoing: false,
        };
        let mut lines = Vec::from_iter((2..2000).map(|tid| wait(tid, 0)));
        lines.extend([wait(poster, 1999), wait(1999, service), wait(service, 0)]);
        let window = Window {
            from_ns: 0,
            until_ns: 1000,
            tids: vec![poster],
            servers: Vec::new(),
        };
        let family = |tid| if tid == service { service } else { poster };
        let mut cutter = Cutter::default();
        cutter.involve(&window, &lines, &|tid| {
            Some(Thread {
                tid,
                family: family(tid),
                ..Thread::default()
            })
        });
        assert!(cutter.is_full && cutter.involved.is_superset(&[1999, service].into()));
    }
}
