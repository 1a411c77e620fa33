//! When a stack is worth copying: while a thread that has been posting frames is overdue or too
//! busy to keep its rate, or an app owes an answer to a press.
//!
//! The verdict on a frame comes later, in userspace, so the limit errs towards copying. This runs
//! in the kernel and is tested outside it. Several CPUs share it unlocked; a race costs one copy.

mod poster;

use zerocopy::FromZeros;

pub use self::poster::UsualSleep;
use self::poster::{MAX_GAP_NS, MILLISECOND_NS, Poster};
use crate::record::Task;
use crate::verifier::{opaque, repeat};

const MAX_POSTERS: usize = 32;
/// On one CPU: every tick or so at first, and less often as a gap grows.
const MIN_SPACING_NS: u64 = 3 * MILLISECOND_NS;
const MAX_SPACING_NS: u64 = 20 * MILLISECOND_NS;
/// A long delay is sampled at this share of its age, so a day of it takes under 800 copies.
pub const LEAST_SAMPLES_PER_DELAY: u64 = 64;
/// Until that takes over, no budget spaces copies further apart than this.
pub const SLOWEST_EARLY_SPACING_NS: u64 = BYSTANDER_COPY_INTERVAL_NS;
/// Most presses are answered sooner than this, and a hang of the shortest length is still sampled.
const ANSWER_NS: u64 = 30 * MILLISECOND_NS;
/// Within this time of a press, userspace has had three chances to say that it is a hang.
const PRESS_WATCH_NS: u64 = 600 * MILLISECOND_NS;
/// An interpreter passes its lock back and forth a few times before the sleep that matters.
const MAX_SLEEP_COPIES_PER_DEBT: u32 = 12;
/// Each budget allows this many copies at once, and then one at each interval below.
const BURST: u64 = 200;
const POSTER_COPY_INTERVAL_NS: u64 = 10 * MILLISECOND_NS;
/// Other programs run after every animation, and must not use up the posters' budget.
const BYSTANDER_COPY_INTERVAL_NS: u64 = 25 * MILLISECOND_NS;

/// A process that owes an answer.
#[repr(C)]
#[derive(FromZeros)]
struct Debt {
    pid: u32,
    /// The thread that took the demand up. Its sleeps are copied, and the main thread's.
    tid: u32,
    due_ns: u64,
    until_ns: u64,
    sleep_copies: u64,
}

/// What one CPU keeps. All zeros is a fresh one.
#[repr(C)]
#[derive(FromZeros)]
pub struct Cpu {
    /// When it last copied any other, and a bystander. Where they take turns, neither has the other's tick.
    copied_ns: [u64; 2],
    /// What a look at the posters finds. In registers, recent verifiers would follow every case.
    next_check_ns: u64,
    least_overdue_ns: u64,
    /// Whether the running thread is a late one, and whether it is of such a one's process.
    is_late: u64,
    is_kin: u64,
    is_overdue: u64,
    /// As in [`Watch`], for the threads that a late one may be waiting for. Busy siblings on other
    /// CPUs cannot spend this.
    spent_until_ns: u64,
}

/// How much a thread has to do with what is overdue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Late,
    /// It is of a late thread's process, or is followed.
    Near,
    Bystander,
}

/// All zeros is a fresh one.
#[repr(C)]
#[derive(FromZeros)]
pub struct Watch {
    /// No frame is overdue before this.
    next_check_ns: u64,
    /// For late threads and for bystanders: when the copies so far will have been paid for.
    spent_until_ns: [u64; 2],
    poster_count: u64,
    /// The last press to be read, the hang that userspace is following, and a press that no app has read.
    debts: [Debt; 3],
    /// The last process to commit, which is the first to get a device's presses.
    committer_pid: u64,
    posters: [Poster; MAX_POSTERS],
    /// By thread id, the place to look in.
    places: [u8; 4096],
}

impl Watch {
    #[inline(always)]
    fn poster(&mut self, tid: u32) -> Option<&mut Poster> {
        let place = usize::from(self.places[tid as usize % self.places.len()]);
        Some(&mut self.posters[place % MAX_POSTERS]).filter(|poster| poster.tid == tid)
    }

    /// Two posters may share a hint, and each then takes it back as it posts.
    #[inline(never)]
    fn recall(&mut self, tid: u32) {
        if let Some(place) = self.posters.iter().position(|it| it.tid == tid) {
            self.places[tid as usize % 4096] = place as u8;
        }
    }

    #[inline(never)]
    fn admit(&mut self, pid: u32, tid: u32, now_ns: u64) {
        let is_free = |it: &Poster| it.tid == 0 || now_ns > it.posted_ns + MAX_GAP_NS;
        let Some(place) = self.posters.iter().position(is_free) else {
            return;
        };
        // Through memory, the verifier follows the rest once and not for each place.
        let hint = &mut self.places[tid as usize % 4096];
        *hint = place as u8;
        self.poster_count = self.poster_count.max(place as u64 + 1);
        // SAFETY: it is a reference.
        let place = unsafe { core::ptr::read_volatile(hint) };
        self.posters[usize::from(place) % MAX_POSTERS].begin(pid, tid, now_ns);
    }

    /// Notes a frame. True if it was punctual and had a sleep copied, which is then of no use.
    #[inline(always)]
    pub fn post(
        &mut self,
        &Task {
            pid, tid, cpu_ns, ..
        }: &Task,
        now_ns: u64,
    ) -> bool {
        if self.poster(tid).is_none() {
            self.recall(tid);
        }
        if pid != tid && self.animating_for(pid).is_none() && self.hinted(pid).tid != pid {
            self.places[pid as usize % 4096] = self.places[tid as usize % 4096];
        }
        let Some(poster) = self.poster(tid) else {
            self.admit(pid, tid, now_ns);
            return false;
        };
        let is_withdrawn = poster.post(pid, cpu_ns, now_ns);
        let due_ns = poster.sampled_since_ns();
        if due_ns != 0 && due_ns < self.next_check_ns {
            self.next_check_ns = due_ns;
        }
        is_withdrawn
    }

    /// A thread has ended, and owes no further frame.
    #[inline(always)]
    pub fn forget(&mut self, tid: u32) {
        if let Some(poster) = self.poster(tid) {
            (poster.tid, poster.due_ns, poster.slow_since_ns) = (0, 0, 0);
        }
    }

    /// A thread has read a press.
    #[inline(always)]
    pub fn expect_answer(&mut self, pid: u32, tid: u32, now_ns: u64) {
        let debt = &self.debts[0];
        // Its main thread may still be at an earlier one.
        let is_owing = debt.pid == pid && now_ns < debt.until_ns;
        let due_ns = if is_owing {
            debt.due_ns
        } else {
            now_ns + ANSWER_NS
        };
        self.owe(0, (pid, tid), due_ns, now_ns + PRESS_WATCH_NS);
        self.debts[2].until_ns = 0;
    }

    #[inline(always)]
    pub fn commit(&mut self, pid: u32) {
        self.committer_pid = pid.into();
    }

    /// A device has reported a press, which the compositor's main thread is to pass on.
    #[inline(always)]
    pub fn expect_delivery(&mut self, now_ns: u64) {
        let pid = self.committer_pid as u32;
        if pid != 0 && now_ns >= self.debts[2].until_ns {
            self.owe(2, (pid, pid), now_ns + ANSWER_NS, now_ns + PRESS_WATCH_NS);
        }
    }

    /// Userspace has found a hang that began at `since_ns`, and wants stacks until `until_ns`.
    #[inline(always)]
    pub fn follow_hang(&mut self, ids: (u32, u32), since_ns: u64, until_ns: u64) {
        self.owe(1, ids, since_ns, until_ns);
    }

    #[inline(always)]
    fn owe(&mut self, place: usize, (pid, tid): (u32, u32), due_ns: u64, until_ns: u64) {
        self.debts[place] = Debt {
            pid,
            tid,
            due_ns,
            until_ns,
            sleep_copies: 0,
        };
        self.next_check_ns = self.next_check_ns.min(due_ns);
    }

    /// A process has posted. If that was in time for a press, returns the thread that read it,
    /// whose copies and the main thread's are of no use.
    #[inline(always)]
    pub fn answer(&mut self, pid: u32, now_ns: u64) -> Option<u32> {
        let debt = &mut self.debts[0];
        if debt.pid != pid || debt.until_ns == 0 {
            return None;
        }
        debt.until_ns = 0;
        (debt.sleep_copies != 0 && now_ns < debt.due_ns + ANSWER_NS).then_some(debt.tid)
    }

    /// A thread goes to sleep. If it owes an answer, returns until when the copy is to be held back.
    /// Where it also slept last time, `same_place_end_ns` gives when a timer will end that.
    #[inline(always)]
    pub fn wants_debtors_sleep(
        &mut self,
        tid: u32,
        same_place_end_ns: impl FnOnce() -> Option<u64>,
        now_ns: u64,
    ) -> Option<u64> {
        let owes = |debt: &Debt| now_ns < debt.until_ns && (debt.tid == tid || debt.pid == tid);
        let [press, hang, delivery] = &mut self.debts;
        let debt = if owes(press) {
            press
        } else if owes(hang) {
            hang
        } else {
            Some(delivery).filter(|it| owes(it))?
        };
        if same_place_end_ns().is_some_and(|end_ns| end_ns < now_ns + ANSWER_NS) {
            return None;
        }
        debt.sleep_copies += 1;
        let hold_until_ns = debt.due_ns + ANSWER_NS;
        (debt.sleep_copies <= MAX_SLEEP_COPIES_PER_DEBT.into() && self.spend(now_ns))
            .then_some(hold_until_ns)
    }

    #[inline(always)]
    pub fn is_all_punctual(&self, now_ns: u64) -> bool {
        now_ns < self.next_check_ns
    }

    /// Exact, where [`Self::is_all_punctual`] may wait for the next tick to find that all is well.
    #[inline(always)]
    pub fn is_any_overdue(&self, now_ns: u64, cpu: &mut Cpu) -> bool {
        if self.is_all_punctual(now_ns) {
            return false;
        }
        let owes =
            |debt: &Debt| u64::from(debt.due_ns <= now_ns) & u64::from(now_ns < debt.until_ns);
        cpu.is_overdue = owes(&self.debts[0]) | owes(&self.debts[1]) | owes(&self.debts[2]);
        let (posters, found) = (&self.posters, &mut *cpu);
        repeat(self.poster_count as u32, move |place| {
            let poster = &posters[opaque(place.into()) as usize % MAX_POSTERS];
            found.is_overdue |= u64::from(poster.is_overdue(now_ns));
            true
        });
        cpu.is_overdue != 0
    }

    /// At a tick: `None` unless the running thread is to be sampled. `pid` is 0 for the kernel's.
    #[inline(always)]
    pub fn wants_running(
        &mut self,
        (pid, tid): (u32, u32),
        is_followed: bool,
        now_ns: u64,
        cpu: &mut Cpu,
    ) -> Option<Standing> {
        // The check is put off by a second at most, in case a post races with this.
        cpu.next_check_ns = now_ns + 1000 * MILLISECOND_NS;
        (cpu.least_overdue_ns, cpu.is_late, cpu.is_kin) = (u64::MAX, 0, is_followed.into());
        let (posters, found) = (&self.posters, &mut *cpu);
        repeat(self.poster_count as u32, move |place| {
            let poster = &posters[opaque(place.into()) as usize % MAX_POSTERS];
            let since_ns = match poster.is_overdue(now_ns) {
                true => poster.due_ns,
                false => poster.slow_since_ns,
            };
            if since_ns != 0 && now_ns <= poster.posted_ns + MAX_GAP_NS {
                found.least_overdue_ns = found.least_overdue_ns.min(now_ns.wrapping_sub(since_ns));
                found.is_late |= u64::from(poster.tid == tid);
                found.is_kin |= u64::from(poster.pid == pid);
                found.next_check_ns = 0;
            } else if poster.due_ns > now_ns {
                found.next_check_ns = found.next_check_ns.min(poster.due_ns);
            }
            true
        });
        cpu.consider(&self.debts[0], pid, tid, now_ns);
        cpu.consider(&self.debts[1], pid, tid, now_ns);
        cpu.consider(&self.debts[2], pid, tid, now_ns);
        self.next_check_ns = cpu.next_check_ns;
        let spacing_ns = (cpu.least_overdue_ns / 8)
            .clamp(MIN_SPACING_NS, MAX_SPACING_NS)
            .max(cpu.least_overdue_ns / LEAST_SAMPLES_PER_DELAY);
        let [others_ns, bystanders_ns] = &mut cpu.copied_ns;
        let copied_ns = if cpu.is_late | cpu.is_kin == 0 {
            bystanders_ns
        } else {
            others_ns
        };
        if cpu.least_overdue_ns == u64::MAX || tid == 0 || now_ns < *copied_ns + spacing_ns {
            return None;
        }
        let [late, bystanders] = &mut self.spent_until_ns;
        let (standing, is_affordable) = match (cpu.is_late, cpu.is_kin) {
            (1.., _) => (Standing::Late, spend(late, POSTER_COPY_INTERVAL_NS, now_ns)),
            (_, 1..) => (
                Standing::Near,
                spend(&mut cpu.spent_until_ns, POSTER_COPY_INTERVAL_NS, now_ns),
            ),
            _ => (
                Standing::Bystander,
                spend(bystanders, BYSTANDER_COPY_INTERVAL_NS, now_ns),
            ),
        };
        if is_affordable {
            *copied_ns = now_ns;
        }
        is_affordable.then_some(standing)
    }

    /// The poster that is animating, if that is this thread, or if this is its process's main thread.
    /// A compositor's scripts run on that, while another commits.
    #[inline(always)]
    pub fn animating_for(&self, tid: u32) -> Option<u32> {
        let poster = self.hinted(tid);
        ((poster.tid == tid || poster.pid == tid) && poster.due_ns != 0).then_some(poster.tid)
    }

    #[inline(always)]
    fn hinted(&self, tid: u32) -> &Poster {
        &self.posters[usize::from(self.places[tid as usize % 4096]) % MAX_POSTERS]
    }

    /// If a sleep in the frame of the poster `tid` is to be copied, returns when that frame is due.
    #[inline(always)]
    pub fn wants_sleep(&mut self, tid: u32, sleep: UsualSleep, now_ns: u64) -> Option<u64> {
        let due_ns = self.poster(tid)?.note_sleep(sleep, now_ns)?;
        self.spend(now_ns).then_some(due_ns)
    }

    /// The main thread of the poster `tid`, which is another thread, goes to sleep. Returns whether its last
    /// copy was of a sleep that proved short, and so of no use.
    ///
    /// A punctual frame says nothing of that: it may have been handed over before the sleep began.
    #[inline(always)]
    pub fn ends_main_threads_sleep(&mut self, tid: u32, now_ns: u64) -> bool {
        let Some(poster) = self.poster(tid) else {
            return false;
        };
        let was_short = now_ns < core::mem::take(&mut poster.main_sleep_until_ns);
        if was_short {
            poster.accept_site(poster.main_site);
        }
        was_short
    }

    /// If its new sleep is to be copied, returns when that will have lasted for a frame.
    #[inline(always)]
    pub fn wants_main_threads_sleep(
        &mut self,
        tid: u32,
        sleep: UsualSleep,
        now_ns: u64,
    ) -> Option<u64> {
        let poster = self.poster(tid)?;
        let bit = poster.bit_of(sleep);
        poster.is_new(bit, now_ns).then_some(())?;
        let until_ns = now_ns + poster.due_ns.wrapping_sub(poster.posted_ns);
        (poster.main_site, poster.main_sleep_until_ns) = (bit as u16, until_ns);
        self.spend(now_ns).then_some(until_ns)
    }

    /// Whether to copy the two ends of a long wait of `tid` that is ending.
    #[inline(always)]
    pub fn wants_waking(&mut self, tid: u32, now_ns: u64) -> bool {
        let is_overdue = self.poster(tid).is_some_and(|it| it.is_overdue(now_ns));
        is_overdue && self.spend(now_ns)
    }

    #[inline(always)]
    fn spend(&mut self, now_ns: u64) -> bool {
        spend(&mut self.spent_until_ns[0], POSTER_COPY_INTERVAL_NS, now_ns)
    }
}

/// Takes one from a budget that allows a burst, and then one at each interval.
#[inline(always)]
pub fn spend(spent_until_ns: &mut u64, interval_ns: u64, now_ns: u64) -> bool {
    let is_affordable = *spent_until_ns < now_ns + BURST * interval_ns;
    if is_affordable {
        *spent_until_ns = now_ns.max(*spent_until_ns) + interval_ns;
    }
    is_affordable
}

impl Cpu {
    #[inline(never)]
    fn consider(&mut self, debt: &Debt, pid: u32, tid: u32, now_ns: u64) {
        if now_ns >= debt.until_ns {
            return;
        }
        if now_ns < debt.due_ns {
            self.next_check_ns = self.next_check_ns.min(debt.due_ns);
        } else {
            self.least_overdue_ns = self.least_overdue_ns.min(now_ns - debt.due_ns);
            self.is_late |= u64::from(debt.tid == tid || debt.pid == tid);
            self.is_kin |= u64::from(debt.pid == pid);
            self.next_check_ns = 0;
        }
    }
}
