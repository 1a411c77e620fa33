//! What is usual for a thread that posts frames: its pace, its work and where it sleeps.

use zerocopy::FromZeros;

use crate::verifier::opaque;

pub const MILLISECOND_NS: u64 = 1_000_000;
/// A gap is sampled for this long at most.
pub const MAX_GAP_NS: u64 = 3000 * MILLISECOND_NS;
/// Posts closer than this are one frame, on several surfaces or displays.
const SAME_FRAME_NS: u64 = 2 * MILLISECOND_NS;
/// Posts further apart than this are no animation.
const MAX_INTERVAL_NS: u64 = 250 * MILLISECOND_NS;
const FIRST_INTERVAL_NS: u64 = 16_666_667;
/// Short intervals count up to the second of these, and a long one halves the count.
const ANIMATING_STREAK: u32 = 2;
const MAX_STREAK: u32 = 8;
const MAX_SLEEP_COPIES_PER_FRAME: usize = 4;
const SITE_BITS: usize = 1024;
/// Past this many, new sites would too often pass for usual ones, so all are learnt again.
const MAX_USUAL_SITES: u32 = 64;

#[repr(C)]
#[derive(FromZeros)]
pub struct Poster {
    pub tid: u32,
    pub pid: u32,
    pub posted_ns: u64,
    /// When its next frame is overdue; 0 unless it is animating.
    pub due_ns: u64,
    interval_ns: u64,
    jitter_ns: u64,
    /// The sum of the latest gaps, while each is too short to be a frame's.
    burst_ns: u64,
    /// Its CPU clock at the last post, and how much that usually grows in a frame.
    cpu_ns: u64,
    work_ns: u64,
    /// Its interval when it last had time to spare.
    easy_interval_ns: u64,
    /// Since when its work has not fitted that; 0 while it does.
    pub slow_since_ns: u64,
    streak: u32,
    usual_site_count: u32,
    new_site_count: u32,
    /// Where it has slept in this frame, apart from the usual sites.
    new_sites: [u16; MAX_SLEEP_COPIES_PER_FRAME],
    /// The same for its process's main thread, and when that sleep will have been a long one.
    pub main_site: u16,
    pub main_sleep_until_ns: u64,
    /// Where it has slept in punctual frames.
    usual_sites: [u8; SITE_BITS / 8],
}

#[derive(Clone, Copy, Default)]
pub struct UsualSleep {
    /// Differs between the places at which threads sleep.
    pub site: u64,
    /// When a timer will end it; 0 if that is not known.
    pub end_ns: u64,
    /// It is not the poster's own, but that of a thread which the poster woke.
    pub is_helpers: bool,
}

impl Poster {
    #[inline(always)]
    pub fn begin(&mut self, pid: u32, tid: u32, now_ns: u64) {
        self.zero();
        (self.pid, self.tid, self.posted_ns) = (pid, tid, now_ns);
        (self.interval_ns, self.easy_interval_ns) = (FIRST_INTERVAL_NS, FIRST_INTERVAL_NS);
    }

    /// True if the frame was punctual and had a sleep copied.
    #[inline(always)]
    pub fn post(&mut self, pid: u32, cpu_ns: u64, now_ns: u64) -> bool {
        let is_withdrawn = self.new_site_count != 0 && now_ns < self.due_ns;
        if is_withdrawn {
            self.accept_new_sites();
        }
        (self.pid, self.new_site_count) = (pid, 0);
        self.learn(now_ns);
        self.learn_work(cpu_ns, now_ns);
        is_withdrawn
    }

    /// If a sleep in this frame is to be copied, notes its site and returns when the frame is due.
    #[inline(always)]
    pub fn note_sleep(&mut self, sleep: UsualSleep, now_ns: u64) -> Option<u64> {
        let (bit, count) = (self.bit_of(sleep), self.new_site_count as usize);
        if (sleep.is_helpers && sleep.end_ns <= self.due_ns)
            || !self.is_new(bit, now_ns)
            || count >= MAX_SLEEP_COPIES_PER_FRAME
        {
            return None;
        }
        self.new_sites[opaque(count as u64) as usize % MAX_SLEEP_COPIES_PER_FRAME] = bit as u16;
        self.new_site_count += 1;
        Some(self.due_ns)
    }

    #[inline(always)]
    pub fn is_overdue(&self, now_ns: u64) -> bool {
        self.due_ns != 0 && self.due_ns <= now_ns && now_ns <= self.posted_ns + MAX_GAP_NS
    }

    #[inline(always)]
    fn learn(&mut self, now_ns: u64) {
        let mut gap_ns = now_ns.wrapping_sub(self.posted_ns);
        // A game that posts thousands of frames a second is watched as if it followed a display.
        let burst_ns = core::mem::take(&mut self.burst_ns);
        if gap_ns < SAME_FRAME_NS {
            match burst_ns + gap_ns {
                sum_ns @ ..FIRST_INTERVAL_NS => self.burst_ns = sum_ns,
                sum_ns => gap_ns = sum_ns,
            }
        }
        if gap_ns > MAX_INTERVAL_NS {
            self.streak /= 2;
        } else if gap_ns >= SAME_FRAME_NS {
            self.streak = (self.streak + 1).min(MAX_STREAK);
            // A hitch moves these little, and a new rate takes them over within some frames.
            let counted_ns = gap_ns.min(self.interval_ns + self.interval_ns / 2);
            if counted_ns == gap_ns {
                self.jitter_ns = (self.jitter_ns * 7 + gap_ns.abs_diff(self.interval_ns)) / 8;
            }
            self.interval_ns = (self.interval_ns * 7 + counted_ns) / 8;
        }
        let slack_ns = (3 * self.jitter_ns).max(self.interval_ns / 4);
        let limit_ns = self.interval_ns + slack_ns.min(self.interval_ns * 3 / 4) + MILLISECOND_NS;
        self.posted_ns = now_ns;
        self.due_ns = match self.streak {
            ..ANIMATING_STREAK => 0,
            _ => now_ns + limit_ns,
        };
    }

    #[inline(always)]
    pub fn sampled_since_ns(&self) -> u64 {
        match self.slow_since_ns {
            0 => self.due_ns,
            since_ns => since_ns,
        }
    }

    /// A slower rate soon becomes the usual one, so only its work shows that it is not by choice.
    #[inline(never)]
    fn learn_work(&mut self, cpu_ns: u64, now_ns: u64) {
        let work_ns = cpu_ns.wrapping_sub(core::mem::replace(&mut self.cpu_ns, cpu_ns));
        // One hitch moves it little.
        self.work_ns = (self.work_ns * 7 + work_ns.min(2 * self.interval_ns)) / 8;
        let is_behind = self.interval_ns > self.easy_interval_ns + self.easy_interval_ns / 8;
        if self.due_ns == 0 || !is_behind || self.work_ns < self.easy_interval_ns * 3 / 4 {
            self.slow_since_ns = 0;
        } else if self.slow_since_ns == 0 {
            self.slow_since_ns = now_ns;
        }
        if self.work_ns < self.easy_interval_ns / 2 || self.interval_ns < self.easy_interval_ns {
            self.easy_interval_ns = self.interval_ns;
        }
    }

    /// All of a script's functions sleep at one native site, as do a Windows program's. So a timer that
    /// outlasts the frame makes it another.
    #[inline(always)]
    pub fn bit_of(&self, sleep: UsualSleep) -> usize {
        let site = sleep.site ^ u64::from(sleep.end_ns > self.due_ns) << 63;
        (opaque(site).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize % SITE_BITS
    }

    #[inline(always)]
    pub fn is_new(&self, bit: usize, now_ns: u64) -> bool {
        self.usual_sites[bit / 8] >> (bit % 8) & 1 == 0
            && self.due_ns != 0
            && now_ns <= self.posted_ns + MAX_GAP_NS
    }

    #[inline(never)]
    pub fn accept_site(&mut self, bit: u16) {
        if self.usual_site_count >= MAX_USUAL_SITES {
            (self.usual_sites, self.usual_site_count) = ([0; _], 0);
        }
        let bit = usize::from(bit) % SITE_BITS;
        self.usual_sites[bit / 8] |= 1 << (bit % 8);
        self.usual_site_count += 1;
    }

    #[inline(always)]
    fn accept_new_sites(&mut self) {
        for index in 0..MAX_SLEEP_COPIES_PER_FRAME {
            if index < self.new_site_count as usize {
                self.accept_site(self.new_sites[index]);
            }
        }
    }
}
