//! What is kept of each thread between its switches, and the lines that come of that.

use aya_ebpf::macros::map;
use aya_ebpf::maps::PerCpuArray;
use frametrace_ebpf::apart;
use frametrace_ebpf::journal::{LONG_RUN_NS, LONG_WAIT_NS, Sleep, call, line_kind};
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::naps::{Awake, Naps};
use frametrace_ebpf::speed::Speed;

use crate::kernel::{Address, PF_KTHREAD, Typed, current_cpu, current_task, offset, read, value};
use crate::shared::Shared;
use crate::{clocks, log, names};

const PAIR_BITS: u32 = 12;
/// Added to the state of a thread's last sleep while it has a CPU.
pub const ON_CPU: u32 = 1 << 30;
/// A waking lends the other thread this much time of being followed, less a twentieth for each step from
/// a thread that draws. That reaches past the longest chain, and lasts until a hang's journal takes over.
pub const FOLLOW_NS: u64 = 5_000_000_000;
pub const FOLLOW_STEP_NS: u64 = FOLLOW_NS / 20;
/// A shorter run, or wait for a CPU, costs nobody a frame.
const CONTENDED_NS: u64 = 3_000_000;
/// No kernel ticks more slowly while it is busy.
pub const LONGEST_TICK_NS: u64 = 10_000_000;

/// Values of [`WatchedThread::napping`].
pub mod napping {
    pub const NO: u16 = 0;
    pub const YES: u16 = 1;
    /// Its next switch is logged. It may have a CPU already.
    pub const ENDING: u16 = 2;
}

#[repr(C)]
pub struct WatchedThread {
    pub task: Address,
    /// Its saved user registers; 0 until it has been named.
    pub registers: Address,
    /// When it last got or left a CPU; 0 if that was not seen.
    pub switched_ns: u64,
    /// 0 while it sleeps.
    pub woken_ns: u64,
    pub followed_until_ns: u64,
    short_since_ns: u64,
    short_asleep_ns: u32,
    short_queued_ns: u32,
    pub tid: u32,
    pub sleep: Sleep,
    /// The kernel's workers serve everybody, so they lend no following.
    pub is_kernel: u8,
    /// Its last wait went into the main circle.
    was_followed: u8,
    /// Unless it is [`napping::NO`], the rest says that it has slept since its [naps](Naps) began.
    pub napping: u16,
    /// Its last sleep's place and state, which a preemption leaves as they are.
    pub last_rest: u32,
    pub naps: Naps,
    speed: Speed,
}

#[repr(C)]
struct WatchedCpu {
    idler: Address,
    /// The last time without ticks, until it is known since when the current thread has run.
    silence: Silence,
}

#[repr(C)]
#[derive(Default)]
struct Silence {
    end_ns: u64,
    span_ns: u64,
    /// Less of it is no hindrance.
    least_ns: u64,
    /// Of hindrance; 0 if there was none.
    kind: u32,
}

/// By the hash of the task. With two places, a busy thread does not displace one that sleeps or is followed.
static WATCHED: Shared<[[WatchedThread; 2]; 1 << PAIR_BITS]> = Shared::new();
#[map]
static WATCHED_CPUS: PerCpuArray<WatchedCpu> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn place(task: Address) -> u32 {
    (task.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PAIR_BITS)) as u32
}

#[inline(always)]
pub fn pair(place: u32) -> &'static mut [WatchedThread; 2] {
    &mut WATCHED.get()[place as usize % (1 << PAIR_BITS)]
}

#[inline(always)]
pub fn find(task: Address) -> Option<&'static mut WatchedThread> {
    let [first, second] = pair(place(task));
    match first.task == task {
        true => Some(first),
        false => (second.task == task).then_some(second),
    }
}

#[inline(always)]
pub fn find_or_admit(task: Address) -> Option<&'static mut WatchedThread> {
    find(task).or_else(|| {
        admit(task);
        find(task)
    })
}

#[inline(always)]
fn own_cpu() -> Option<&'static mut WatchedCpu> {
    value(WATCHED_CPUS.get_ptr_mut(0))
}

#[inline(always)]
pub fn note_idler(task: Address) {
    if let Some(cpu) = own_cpu() {
        cpu.idler = task;
    }
}

/// The current CPU's. A CPU counts as idle through naps, so it has run since the last switch that was logged.
#[inline(always)]
pub fn idler() -> Option<&'static mut WatchedThread> {
    find(own_cpu().filter(|it| it.idler != 0)?.idler)
}

/// The current thread draws, serves or reads input, and is followed from here on.
#[inline(always)]
pub fn follow_for_good(task: Address) {
    if let Some(thread) = find(task) {
        thread.followed_until_ns = u64::MAX;
        thread.stop_napping();
    }
}

#[inline(always)]
pub fn is_followed(task: Address, now_ns: u64) -> bool {
    find(task).is_some_and(|thread| now_ns < thread.followed_until_ns)
}

/// At a tick. See [`Speed`].
#[inline(always)]
pub fn note_speed(reading: u32, is_punctual: bool) {
    if reading != 0
        && let Some(thread) = find(current_task())
    {
        thread.speed.add(reading, is_punctual);
    }
}

#[inline(always)]
pub fn awake(task: Typed) -> Awake {
    Awake {
        cpu_ns: task.load(offset(Field::TaskCpu)),
        queued_ns: task.load(offset(Field::TaskRunqueue)),
    }
}

impl WatchedThread {
    #[inline(always)]
    pub fn is_followed(&self, now_ns: u64) -> bool {
        now_ns < self.followed_until_ns
    }

    /// Whichever of a thread and its waker is followed lends that to the other.
    #[inline(always)]
    pub fn borrow_following(&mut self, other: &WatchedThread, now_ns: u64) {
        if other.is_kernel == 0 && self.followed_until_ns != u64::MAX {
            let until_ns = other.followed_until_ns.min(now_ns + FOLLOW_NS);
            if until_ns > self.followed_until_ns.max(now_ns) + FOLLOW_STEP_NS {
                self.followed_until_ns = until_ns - FOLLOW_STEP_NS;
            }
        }
    }

    #[inline(always)]
    pub fn stop_napping(&mut self) {
        if self.napping == napping::YES {
            self.napping = napping::ENDING;
        }
    }

    #[inline(always)]
    pub fn fall_asleep(&mut self, state: u32) {
        self.sleep = Sleep {
            state,
            flags: 0,
            call: call::NUMBER,
            site: 0,
            waker: 0,
        };
    }

    #[inline(always)]
    pub fn arrive(&mut self, now_ns: u64) {
        if self.tid != 0 {
            if self.woken_ns == 0 {
                self.woken_ns = now_ns;
            }
            self.end_wait(now_ns, current_cpu);
            self.sleep.state |= ON_CPU;
        }
        (self.switched_ns, self.napping) = (now_ns, napping::NO);
    }

    /// An idle CPU has no ticks, so only the time for which this thread has had it counts.
    #[inline(always)]
    fn judge_silence(&mut self) {
        let Silence {
            end_ns,
            span_ns,
            least_ns,
            kind,
        } = own_cpu().map_or_else(Silence::default, |cpu| core::mem::take(&mut cpu.silence));
        let silent_ns = end_ns.saturating_sub(self.switched_ns).min(span_ns);
        if kind != 0 && silent_ns >= least_ns {
            log::hindrance(kind, end_ns, silent_ns, 0);
        }
    }

    /// `cpu` gives the one that it was queued for.
    #[inline(always)]
    pub fn end_wait(&mut self, now_ns: u64, cpu: impl FnOnce() -> u32) {
        let (kind, since_ns) = if self.switched_ns == 0 {
            (line_kind::WAIT_OF_UNKNOWN_START, self.woken_ns)
        } else if now_ns - self.switched_ns >= LONG_WAIT_NS {
            (line_kind::WAIT, self.switched_ns)
        } else {
            if self.short_asleep_ns + self.short_queued_ns == 0 {
                self.short_since_ns = self.switched_ns;
            }
            self.short_asleep_ns += (self.woken_ns - self.switched_ns) as u32;
            self.short_queued_ns += (now_ns - self.woken_ns) as u32;
            if u64::from(self.short_asleep_ns + self.short_queued_ns) < LONG_RUN_NS {
                return;
            }
            (line_kind::SHORT_WAITS, self.short_since_ns)
        };
        log_wait(self, kind.into(), cpu(), now_ns, since_ns);
    }
}

apart!(
    fn admit(task: Address) {
        let [first, second] = pair(place(task));
        let last_use_ns = |it: &WatchedThread| it.switched_ns.max(it.followed_until_ns);
        begin(
            if last_use_ns(first) <= last_use_ns(second) {
                first
            } else {
                second
            },
            task,
        );
    }

    pub fn begin(thread: &mut WatchedThread, task: Address) {
        (thread.task, thread.tid) = (task, read(task, Field::TaskTid));
        (thread.registers, thread.switched_ns, thread.woken_ns) = (0, 0, 0);
        (thread.short_asleep_ns, thread.short_queued_ns) = (0, 0);
        (thread.followed_until_ns, thread.was_followed) = (0, 0);
        thread.is_kernel = (read::<u32>(task, Field::TaskFlags) & PF_KTHREAD != 0).into();
        (thread.napping, thread.naps, thread.speed) = Default::default();
        thread.fall_asleep(read(task, Field::TaskState));
    }

    /// The current thread has been napping, and from here on is logged. The kernel's sums are as of `now_ns`.
    pub fn end_naps(thread: &mut WatchedThread, now_ns: u64) {
        let [woken_ns, arrived_ns] =
            thread
                .naps
                .end(awake(Typed::current_task()), thread.switched_ns, now_ns);
        if thread.is_kernel != 0 && thread.is_followed(thread.switched_ns) {
            // The wakings that would have kept it followed were turned away.
            thread.followed_until_ns = thread.followed_until_ns.max(now_ns + FOLLOW_STEP_NS);
        }
        thread.woken_ns = woken_ns;
        thread.arrive(arrived_ns.max(idler().map_or(0, |it| it.switched_ns)));
        thread.judge_silence();
    }

    /// `silence` is the kind of hindrance if the tick before, at `since_ns`, is `least_ns` ago or more. Otherwise it is 0.
    pub fn meet_at_tick(silence: u32, least_ns: u64, since_ns: u64, now_ns: u64) {
        let Some(thread) = find(current_task()).filter(|it| it.tid != 0 && it.switched_ns != 0)
        else {
            return;
        };
        if let Some(cpu) = own_cpu().filter(|_| silence != 0) {
            let span_ns = now_ns - since_ns;
            cpu.silence = Silence {
                end_ns: now_ns,
                span_ns,
                least_ns,
                kind: silence,
            };
        }
        if thread.napping == napping::NO {
            thread.judge_silence();
        } else if !thread.naps.are_brief(awake(Typed::current_task())) {
            // The kernel's sums are as of the tick before, or a later waking.
            end_naps(thread, now_ns - (now_ns - since_ns).min(LONGEST_TICK_NS));
        }
    }

    fn log_wait(thread: &mut WatchedThread, kind: u32, cpu: u32, now_ns: u64, since_ns: u64) {
        let (Some(log), kind) = (log::get(), kind as u16) else {
            return;
        };
        if now_ns - thread.woken_ns >= CONTENDED_NS {
            names::note_priority(thread.task, thread.tid);
        }
        let is_followed = thread.is_followed(now_ns);
        let begins = core::mem::replace(&mut thread.was_followed, is_followed.into()) == 0;
        log::append(log, is_followed, |line| {
            (line.asleep_ns, line.queued_ns) = match kind {
                line_kind::SHORT_WAITS => (thread.short_asleep_ns.into(), thread.short_queued_ns),
                _ => (thread.woken_ns.wrapping_sub(since_ns), 0),
            };
            line.kind = kind | (u16::from(begins) * line_kind::BEGINS_FOLLOWING);
            (line.tid, line.cpu, line.sleep) = (thread.tid, cpu as u16, thread.sleep);
            line.sleep.state &= !ON_CPU;
            (line.end_ns, line.span_ns) = (now_ns, now_ns - since_ns);
        });
        (thread.short_asleep_ns, thread.short_queued_ns) = (0, 0);
    }

    /// Any thread's run may be that of a hog, and a CPU has room for only so many.
    pub fn log_run(thread: &mut WatchedThread, cpu: u32, now_ns: u64) {
        let (Some(log), span_ns) = (log::get(), now_ns - thread.switched_ns) else {
            return;
        };
        let mut speeds = [0; 2];
        if thread.tid != 0 {
            if span_ns >= CONTENDED_NS {
                names::note_priority(thread.task, thread.tid);
            }
            let latest = || {
                if cpu == current_cpu() {
                    clocks::speed()
                } else {
                    0
                }
            };
            speeds = thread.speed.take(latest);
        }
        log::append(log, true, |line| {
            (line.kind, line.tid, line.cpu) = (line_kind::RUN, thread.tid, cpu as u16);
            (line.end_ns, line.span_ns) = (now_ns, span_ns);
            line.set_speeds(speeds);
        });
    }
);
