//! When the probes copy a stack, on the host.

use frametrace_ebpf::overdue::{Cpu, UsualSleep, Watch};
use frametrace_ebpf::record::Task;
use zerocopy::FromZeros;

const MS: u64 = 1_000_000;
const APP: u32 = 500;
const OTHER: u32 = 600;
const HOME: u64 = 0x7fff_1000;
const LOCK: u64 = 0x7fff_2468;

/// One CPU that ticks every 4 ms, and one app.
struct Machine {
    watch: Watch,
    now_ns: u64,
    cpu: Cpu,
    /// How much of each frame the app spends on the CPU, and its clock.
    busy_percent: u64,
    cpu_ns: u64,
}

impl Machine {
    fn animating(interval_ms: u64) -> Machine {
        let mut machine = Machine {
            watch: Watch::new_zeroed(),
            now_ns: 100_000 * MS,
            cpu: Cpu::new_zeroed(),
            busy_percent: 10,
            cpu_ns: 0,
        };
        for _ in 0..40 {
            machine.frame(APP, interval_ms);
        }
        machine
    }

    /// `pid` runs for this long, and then the app posts. Returns the copies made at ticks.
    fn frame(&mut self, pid: u32, length_ms: u64) -> u64 {
        let mut copies = 0;
        for _ in 0..length_ms {
            self.now_ns += MS;
            if self.now_ns.is_multiple_of(4 * MS)
                && !self.watch.is_all_punctual(self.now_ns)
                && self
                    .watch
                    .wants_running((pid, pid), false, self.now_ns, &mut self.cpu)
                    .is_some()
            {
                copies += 1;
            }
        }
        self.cpu_ns += length_ms * MS * self.busy_percent / 100;
        self.post();
        copies
    }

    fn post(&mut self) -> bool {
        let task = Task {
            pid: APP,
            tid: APP,
            cpu_ns: self.cpu_ns,
            runqueue_ns: 0,
        };
        self.watch.post(&task, self.now_ns)
    }

    fn copies_sleep(&mut self, site: u64) -> bool {
        let sleep = UsualSleep {
            site,
            ..UsualSleep::default()
        };
        self.watch.wants_sleep(APP, sleep, self.now_ns).is_some()
    }
}

#[test]
fn punctual_frames_cost_no_copy_at_any_rate_and_a_late_one_does() {
    for interval_ms in [7, 16, 33, 42, 100] {
        let mut machine = Machine::animating(interval_ms);
        let uneven = [interval_ms + 1, interval_ms - 1].repeat(50).into_iter();
        assert_eq!(uneven.map(|ms| machine.frame(APP, ms)).sum::<u64>(), 0);
        assert!(
            machine.frame(APP, 2 * interval_ms + 8) >= 2,
            "{interval_ms}"
        );
    }
}

#[test]
fn hitches_do_not_become_the_cadence() {
    let mut machine = Machine::animating(16);
    for _ in 0..600 {
        assert!(machine.frame(APP, 48) >= 4);
        assert_eq!((0..3).map(|_| machine.frame(APP, 16)).sum::<u64>(), 0);
    }
}

#[test]
fn a_gap_is_sampled_for_three_seconds_and_a_blinking_cursor_never() {
    let short = Machine::animating(16).frame(APP, 3000);
    assert!((100..200).contains(&short), "{short}");
    assert_eq!(Machine::animating(16).frame(APP, 60_000), short);
    assert_eq!(Machine::animating(500).frame(APP, 2000), 0);
}

#[test]
fn other_programs_have_a_budget_of_their_own() {
    let mut machine = Machine::animating(16);
    let mut copies = 0;
    for _ in 0..100 {
        (0..10).for_each(|_| _ = machine.frame(OTHER, 16));
        copies += machine.frame(OTHER, 840);
    }
    assert!((1000..=200 + 40 * 100).contains(&copies), "{copies}");
    let untouched = Machine::animating(16).frame(APP, 100);
    assert!(untouched >= 10 && machine.frame(APP, 100) == untouched);
}

#[test]
fn a_sleep_is_copied_until_a_punctual_frame_has_had_it() {
    let mut machine = Machine::animating(16);
    assert!(machine.copies_sleep(HOME));
    machine.now_ns += 16 * MS;
    assert!(machine.post(), "withdrawn");
    for _ in 0..3 {
        assert!(!machine.copies_sleep(HOME) && machine.copies_sleep(LOCK));
        machine.now_ns += 80 * MS;
        assert!(!machine.post());
    }
    let copies = (1..20).filter(|site| machine.copies_sleep(LOCK + site * 4096));
    assert_eq!(copies.count(), 4);
}

#[test]
fn a_timer_that_outlasts_the_frame_is_copied_even_at_a_usual_site_or_in_a_helper() {
    let mut machine = Machine::animating(16);
    machine.copies_sleep(HOME);
    machine.now_ns += 16 * MS;
    machine.post();
    let mut copies = |site, length_ms: u64, is_helpers| {
        let (now_ns, watch) = (machine.now_ns, &mut machine.watch);
        let end_ns = now_ns + length_ms * MS;
        watch
            .wants_sleep(
                APP,
                UsualSleep {
                    site,
                    end_ns,
                    is_helpers,
                },
                now_ns,
            )
            .is_some()
    };
    assert!(!copies(HOME, 15, false) && copies(HOME, 60, false));
    assert!(!copies(LOCK, 15, true) && copies(LOCK, 60, true));
}

#[test]
fn a_main_threads_site_becomes_usual_by_a_short_sleep_and_not_by_another_threads_post() {
    let (mut watch, mut now_ns) = (Watch::new_zeroed(), 1000 * MS);
    let mut post = |watch: &mut Watch| {
        now_ns += 16 * MS;
        watch.post(
            &Task {
                pid: OTHER,
                tid: APP,
                cpu_ns: 0,
                runqueue_ns: 0,
            },
            now_ns,
        );
        now_ns
    };
    let copies = |watch: &mut Watch, site, now_ns| {
        watch.ends_main_threads_sleep(APP, now_ns);
        let sleep = UsualSleep {
            site,
            ..UsualSleep::default()
        };
        watch.wants_main_threads_sleep(APP, sleep, now_ns).is_some()
    };
    (0..8).for_each(|_| _ = post(&mut watch));
    assert_eq!(watch.animating_for(OTHER), Some(APP));
    for turn in 0..3 {
        let now_ns = post(&mut watch);
        assert_eq!(copies(&mut watch, HOME, now_ns), turn == 0);
        assert!(copies(&mut watch, LOCK, now_ns + MS));
        (0..4).for_each(|_| _ = post(&mut watch));
    }
}

#[test]
fn a_slower_rate_is_sampled_ever_less_for_as_long_as_it_leaves_no_time_to_spare() {
    let copies_by_minute = |busy_percent| {
        let mut machine = Machine::animating(16);
        machine.busy_percent = busy_percent;
        [(); 3].map(|()| (0..2000).map(|_| machine.frame(APP, 30)).sum::<u64>())
    };
    let [first, second, third] = copies_by_minute(100);
    assert!(first < 500 && second < first && (10..second).contains(&third));
    assert_eq!(copies_by_minute(10)[1..], [0, 0]);
}

#[test]
fn a_compositors_sleep_is_copied_until_an_app_has_read_the_press() {
    let (mut watch, now_ns) = (Watch::new_zeroed(), 100_000 * MS);
    watch.commit(OTHER);
    assert_eq!(watch.wants_debtors_sleep(OTHER, || None, now_ns), None);
    watch.expect_delivery(now_ns);
    assert!(
        watch
            .wants_debtors_sleep(OTHER, || None, now_ns + MS)
            .is_some()
    );
    watch.expect_answer(APP, APP, now_ns + 2 * MS);
    assert_eq!(
        watch.wants_debtors_sleep(OTHER, || None, now_ns + 3 * MS),
        None
    );
    assert!(
        watch
            .wants_debtors_sleep(APP, || None, now_ns + 3 * MS)
            .is_some()
    );
}

#[test]
fn busy_siblings_on_other_cpus_do_not_spend_a_late_threads_copies() {
    let copies_beside = |siblings: u32| {
        let Machine {
            mut watch,
            now_ns,
            mut cpu,
            ..
        } = Machine::animating(16);
        let mut others = Vec::from_iter((0..siblings).map(|_| Cpu::new_zeroed()));
        let ticks_ns = (1..500).map(|tick| now_ns + tick * 4 * MS);
        let copied = ticks_ns.filter(|&now_ns| {
            for (tid, other) in (APP + 1..).zip(&mut others) {
                watch.wants_running((APP, tid), true, now_ns, other);
            }
            watch
                .wants_running((APP, APP), true, now_ns, &mut cpu)
                .is_some()
        });
        copied.count()
    };
    assert!(copies_beside(0) > 80);
    assert_eq!(copies_beside(12), copies_beside(0));
}

#[test]
fn a_poster_that_has_ended_is_never_overdue() {
    let mut machine = Machine::animating(16);
    let later_ns = machine.now_ns + 100 * MS;
    assert!(machine.watch.is_any_overdue(later_ns, &mut machine.cpu));
    machine.watch.forget(APP);
    assert!(!machine.watch.is_any_overdue(later_ns, &mut machine.cpu));
}
