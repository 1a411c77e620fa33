//! One gap in an app's frames, under each account that a journal can give of it.

use frametrace::engine::Options;
use frametrace::internals::event::{self, Event, Kind, Sleep, StackFrame, StackSample, hindrance};
use frametrace::model::RootKind;
use frametrace::source::file::FileSource;
use frametrace::stats::report::ExplanationReport;

use crate::desktop::{self, COMPOSITOR, Client, easy};
use crate::kms_app::{EASY, Work};
use crate::scene::{MS, Scene, Verdicts, judge};

const APP: u32 = 201;
const WORKER: u32 = 202;
const STRANGER: u32 = 300;
const INTERRUPT: u32 = 0;
const IDLE_CPU: u32 = 0;
/// The site at which a thread sleeps between punctual frames, and another.
const HOME: u32 = 1;
const AWAY: u32 = 2;
const LATE_FRAME: usize = 100;
const NO_FILE: &str = "it leads into code that is in no file";
const GAPS_MS: [i64; 3] = [60, 200, 1500];

struct Stall {
    scene: Scene,
    journal: event::Journal,
    /// From the post before the gap until the app sets about its next.
    from_ns: i64,
    to_ns: i64,
}

impl Stall {
    /// The app rests in its event loop between punctual frames.
    fn new(gap_ms: i64) -> Self {
        Self::after(gap_ms, |_| 0)
    }

    /// `rest_ms` gives the rest before each earlier frame.
    fn after(gap_ms: i64, rest_ms: fn(usize) -> i64) -> Self {
        let mut scene = Scene::new();
        let screen = scene.screen(60.0);
        let sleep_ms = move |frame| match frame {
            ..LATE_FRAME => rest_ms(frame),
            LATE_FRAME => gap_ms,
            _ => 0,
        };
        let work = move |frame| Work {
            sleep_ns: sleep_ms(frame) * MS,
            ..EASY
        };
        let asleep_ms: i64 = (0..=LATE_FRAME).map(sleep_ms).sum();
        let mut clients = [Client::new(&mut scene, APP, "app", work)];
        desktop::run(
            &mut scene,
            screen,
            &mut clients,
            300 + asleep_ms as usize / 16,
            easy,
        );
        let events = scene.events.iter();
        let posts = events.filter(|event| matches!(event.kind, Some(Kind::SurfaceCommit(_))));
        let posts_ns: Vec<i64> = posts.map(|event| event.time_ns as i64).collect();
        let lead_in_ns = &posts_ns[LATE_FRAME - 5..LATE_FRAME];
        let thread = |(tid, pid, name): (u32, u32, &str)| event::Thread {
            tid,
            pid,
            name: name.into(),
            process: name.into(),
            family: pid,
            ..event::Thread::default()
        };
        let threads = [
            (APP, APP, "app"),
            (WORKER, APP, "worker"),
            (STRANGER, STRANGER, "stranger"),
            (COMPOSITOR, COMPOSITOR, "compositor"),
        ];
        let mut stall = Self {
            scene,
            journal: event::Journal {
                from_ns: lead_in_ns[0] as u64,
                threads: threads.map(thread).into(),
                ..Default::default()
            },
            from_ns: posts_ns[LATE_FRAME - 1],
            to_ns: posts_ns[LATE_FRAME] - EASY.cpu_ns,
        };
        for pair_ns in lead_in_ns.windows(2) {
            let span_ns = [pair_ns[0], pair_ns[1] - EASY.cpu_ns];
            stall.wait(APP, span_ns, (Sleep::EventLoop, HOME), COMPOSITOR);
        }
        stall
    }

    fn end_and_span_us(&self, [from_ns, to_ns]: [i64; 2]) -> (i64, u64) {
        let end_us = (to_ns - self.journal.from_ns as i64) / 1000;
        (end_us, (to_ns - from_ns) as u64 / 1000)
    }

    fn wait(&mut self, tid: u32, span_ns: [i64; 2], (sleep, site): (Sleep, u32), waker: u32) {
        let (end_us, span_us) = self.end_and_span_us(span_ns);
        let queued_us = if sleep == Sleep::None { span_us } else { 0 };
        self.journal.waits.push(event::Wait {
            tid,
            end_us,
            span_us,
            asleep_us: span_us - queued_us,
            queued_us,
            sleep: sleep.into(),
            site,
            waker,
            ..Default::default()
        });
    }

    fn waits(mut self, tid: u32, place: (Sleep, u32), waker: u32) -> Self {
        self.wait(tid, [self.from_ns, self.to_ns], place, waker);
        self
    }

    fn runs(mut self, tid: u32) -> Self {
        let (end_us, span_us) = self.end_and_span_us([self.from_ns, self.to_ns]);
        self.journal.runs.push(event::Run {
            tid,
            end_us,
            span_us,
            ..Default::default()
        });
        self
    }

    /// For the last `percent` of the gap.
    fn hindered(mut self, tid: u32, kind: hindrance::Kind, source: u32, percent: u64) -> Self {
        let (end_us, span_us) = self.end_and_span_us([self.from_ns, self.to_ns]);
        self.journal.hindrances.push(event::Hindrance {
            tid,
            end_us,
            span_us: span_us * percent / 100,
            cpu: 0,
            kind: kind.into(),
            source,
        });
        self
    }

    /// Each stack is `module:function` frames, the innermost first. They are 4 ms apart.
    fn sampled(mut self, tid: u32, stacks: &[&str]) -> Self {
        let frame = |frame: &str| {
            let (module, function) = frame.split_once(':').unwrap();
            // A script's is `ROLE,FILE,LINE:FUNCTION`.
            if let [role, script, line] = Vec::from_iter(module.split(','))[..] {
                let role = event::stack_frame::Role::from_str_name(&format!("ROLE_{role}"));
                return StackFrame {
                    module: "runtime".into(),
                    function: function.into(),
                    script: script.into(),
                    line: line.parse().unwrap(),
                    role: role.unwrap().into(),
                    ..Default::default()
                };
            }
            StackFrame {
                module: module.into(),
                function: function.into(),
                offset: 0x10,
                ..Default::default()
            }
        };
        for (stack, turn) in stacks.iter().zip(1..) {
            let sample = StackSample {
                pid: APP,
                tid,
                sampled_ns: (self.to_ns - turn * 4 * MS) as u64,
                frames: stack.split_whitespace().map(frame).collect(),
                shortfall: if stack.is_empty() {
                    NO_FILE.into()
                } else {
                    String::new()
                },
                ..Default::default()
            };
            let named_ns = (self.to_ns + 300 * MS) as u64;
            let entry = event::at(named_ns, Kind::Stack(sample));
            self.scene.details.push(entry);
        }
        self
    }

    fn judge(mut self) -> Verdicts {
        let post_ns = (self.to_ns + EASY.cpu_ns) as u64;
        let entry = event::at(post_ns, Kind::Journal(self.journal.into()));
        self.scene.details.push(entry);
        self.scene.judge()
    }
}

#[track_caller]
fn only_hitch(verdicts: &Verdicts) -> &ExplanationReport {
    let (hitches, _, pauses) = verdicts.counts();
    assert_eq!((hitches, pauses), (1, 0), "{}", verdicts.text());
    assert_eq!(verdicts.blames()[0].1, Some(APP));
    let report = &verdicts.report;
    &report.hitches[0].explanation
}

/// The root's kind, and the threads of the chain, at every length of gap.
#[track_caller]
fn assert_chain(account: impl Fn(Stall) -> Stall, kind: RootKind, tids: &[u32]) {
    for gap_ms in GAPS_MS {
        let verdicts = account(Stall::new(gap_ms)).judge();
        let ExplanationReport {
            root_cause, chain, ..
        } = only_hitch(&verdicts);
        let chain: Vec<u32> = chain.iter().filter_map(|link| link.tid).collect();
        assert_eq!((root_cause.kind, &chain[..]), (kind, tids), "{gap_ms} ms");
        assert_eq!(root_cause.tid.as_ref(), tids.last());
    }
}

#[test]
fn a_rest_in_the_event_loop_is_idle_at_any_length() {
    for gap_ms in GAPS_MS {
        let stall = Stall::new(gap_ms).waits(APP, (Sleep::EventLoop, HOME), INTERRUPT);
        assert_eq!(stall.judge().counts(), (0, 0, 0), "{gap_ms} ms");
    }
}

#[test]
fn a_busy_stranger_does_not_make_a_rest_a_stall() {
    let stall = Stall::new(200).waits(APP, (Sleep::EventLoop, HOME), STRANGER);
    assert_eq!(stall.runs(STRANGER).judge().counts(), (0, 0, 0));
}

#[test]
fn a_workers_stall_among_scattered_frames_is_a_pause_and_not_a_rest() {
    let scattered = |frame| 300 + (frame as i64 * 137) % 400;
    let rest = || Stall::after(1500, scattered).waits(APP, (Sleep::EventLoop, HOME), INTERRUPT);
    let (hitches, missed, pauses) = rest().judge().counts();
    let mut stall = rest();
    let before_ns = [stall.journal.from_ns as i64, stall.from_ns];
    stall.wait(WORKER, before_ns, (Sleep::EventLoop, HOME), INTERRUPT);
    let stalled = stall.runs(WORKER).judge();
    assert_eq!(stalled.counts(), (hitches, missed, pauses + 1));
}

#[test]
fn a_sleep_away_from_home_is_a_hitch_at_any_length() {
    for (sleep, kind) in [
        (Sleep::Timer, RootKind::Timer),
        (Sleep::Disk, RootKind::Disk),
        (Sleep::Memory, RootKind::Memory),
        (Sleep::Stopped, RootKind::Stopped),
    ] {
        assert_chain(|it| it.waits(APP, (sleep, AWAY), INTERRUPT), kind, &[APP]);
    }
}

#[test]
fn a_wait_is_followed_to_the_thread_that_was_busy() {
    let on_worker = |stall: Stall| stall.waits(APP, (Sleep::Futex, AWAY), WORKER);
    assert_chain(
        |it| on_worker(it).runs(WORKER),
        RootKind::Cpu,
        &[APP, WORKER],
    );
    let on_stranger = |stall| on_worker(stall).waits(WORKER, (Sleep::Other, AWAY), STRANGER);
    assert_chain(
        |it| on_stranger(it).runs(STRANGER),
        RootKind::Cpu,
        &[APP, WORKER, STRANGER],
    );
}

#[test]
fn a_root_has_all_of_its_time_by_whichever_way_it_was_awaited() {
    // The worker fills a pipe and keeps waiting for room. The stranger, which reads it, ends last.
    let (mut stall, place) = (Stall::new(200).runs(STRANGER), (Sleep::Other, AWAY));
    let filled_ns = stall.from_ns + 180 * MS;
    stall.wait(APP, [stall.from_ns, filled_ns], place, WORKER);
    stall.wait(APP, [filled_ns, stall.to_ns], place, STRANGER);
    for from_ns in (stall.from_ns..filled_ns).step_by(10 * MS as usize) {
        stall.wait(WORKER, [from_ns, from_ns + 10 * MS], place, STRANGER);
    }
    let verdicts = stall.judge();
    let root = &only_hitch(&verdicts).root_cause;
    assert_eq!(root.tid, Some(STRANGER));
    assert!(root.ms > Some(190.0), "{root:?}");
}

#[test]
fn a_queued_thread_names_whoever_had_its_cpu() {
    let queued = |stall: Stall| stall.waits(APP, (Sleep::None, 0), INTERRUPT);
    assert_chain(
        |it| queued(it).runs(STRANGER),
        RootKind::Hog,
        &[APP, STRANGER],
    );
    assert_chain(|it| queued(it).runs(IDLE_CPU), RootKind::Unknown, &[APP]);
    assert_chain(queued, RootKind::Unknown, &[APP]);
    let throttled = |stall| {
        let mut stall = queued(stall).runs(STRANGER);
        stall.journal.waits.last_mut().unwrap().throttled = true;
        stall
    };
    assert_chain(throttled, RootKind::Quota, &[APP]);
}

#[test]
fn wakers_that_go_round_in_a_circle_end_the_walk() {
    let stall = Stall::new(200).waits(APP, (Sleep::Futex, AWAY), WORKER);
    let verdicts = stall.waits(WORKER, (Sleep::Futex, AWAY), APP).judge();
    assert_eq!(only_hitch(&verdicts).root_cause.kind, RootKind::Lock);
}

#[test]
fn a_lost_journal_gives_an_unknown_root_or_a_pause_and_costs_no_frame() {
    let short = Stall::new(200).scene.judge();
    assert_eq!(only_hitch(&short).root_cause.kind, RootKind::Unknown);
    let long = Stall::new(1500).scene.judge();
    assert_eq!(long.counts(), (0, 0, 1));
    let explained = Stall::new(1500).waits(APP, (Sleep::Timer, AWAY), INTERRUPT);
    assert_eq!(long.frames().count(), explained.judge().frames().count());
}

#[test]
fn a_short_gap_whose_journal_was_shed_is_a_pause_that_says_so() {
    let mut stall = Stall::new(200);
    let shed = event::Shed {
        journals: 1,
        stacks: 3,
        since_ns: stall.journal.from_ns,
    };
    let drain_ns = (stall.to_ns + 100 * MS) as u64;
    stall
        .scene
        .details
        .push(event::at(drain_ns, Kind::Shed(shed)));
    let verdicts = stall.scene.judge();
    assert_eq!(verdicts.counts(), (0, 0, 1));
    let report = &verdicts.report;
    assert_eq!((report.shed.journals, report.shed.stacks), (1, 3));
    let shortfall = report.pauses[0].explanation.root_cause.shortfall.as_ref();
    assert!(shortfall.unwrap().contains("switched too often"));
}

#[test]
fn late_names_reach_their_hitch_while_the_resolver_says_that_it_is_behind() {
    let root = |says_so: bool| {
        let stall = Stall::new(200).waits(APP, (Sleep::Futex, AWAY), WORKER);
        let mut stall = stall.runs(WORKER).sampled(WORKER, &["app:decode"; 6]);
        let [told_ns, named_ns] = [300, 3000].map(|ms| (stall.to_ns + ms * MS) as u64);
        let details = &mut stall.scene.details;
        details
            .iter_mut()
            .for_each(|stack| stack.time_ns = named_ns);
        let backlog = |since_ns| Kind::StackBacklog(event::StackBacklog { since_ns });
        if says_so {
            details.push(event::at(told_ns, backlog(stall.from_ns as u64)));
            details.push(event::at(named_ns + 1, backlog(0)));
        }
        let root = only_hitch(&stall.judge()).root_cause.clone();
        root.function.or(root.shortfall).unwrap()
    };
    assert_eq!(root(true), "decode");
    assert_eq!(root(false), "no stack was copied in that time");
}

#[test]
fn the_function_is_the_deepest_of_the_programs_own_in_most_samples() {
    let function = |stacks: &[&str]| {
        let stall = Stall::new(200).waits(APP, (Sleep::Futex, AWAY), WORKER);
        let verdicts = stall
            .runs(WORKER)
            .sampled(WORKER, &stacks.repeat(4))
            .judge();
        only_hitch(&verdicts).root_cause.function.clone()
    };
    let copying = "libc.so.6:memcpy app:decode app:main";
    let (parsing, drawing) = ("app:parse app:decode app:main", "app:draw app:main");
    assert_eq!(function(&[copying, copying]).unwrap(), "decode");
    assert_eq!(function(&[copying, parsing, drawing]).unwrap(), "decode");
    assert_eq!(function(&[parsing, parsing, drawing]).unwrap(), "parse");
    assert_eq!(function(&["app: libc.so.6:__libc_start_main"]), None);
    let compressing = "libz.so: libz.so: libz.so:deflate app:save";
    assert_eq!(function(&[compressing]).unwrap(), "deflate");
    assert_eq!(function(&["app: app:main libc.so.6:"]), None);
    assert_eq!(function(&["app: libgtk.so:g_main_loop_run app:"]), None);
}

#[test]
fn the_authors_script_leads_at_its_busiest_line_unless_an_unknown_function_is_inside_it() {
    let place = |stacks: &[&str]| {
        let stall = Stall::new(200).waits(APP, (Sleep::Futex, AWAY), WORKER);
        let stall = stall.runs(WORKER).sampled(WORKER, &stacks.repeat(4));
        let root = only_hitch(&stall.judge()).root_cause.clone();
        let parts = [root.function, root.source, root.library];
        parts.map(|it| it.unwrap_or("-".into())).join(" ")
    };
    let packing =
        "libz.so:deflate STANDARD,gzip.py,9:write AUTHOR,game.py,4:save AUTHOR,game.py,8:main";
    let looping = "SYSTEM,,0: AUTHOR,game.py,5:save AUTHOR,game.py,8:main";
    assert_eq!(
        place(&[packing, looping, packing]),
        "save game.py:4 libz.so"
    );
    assert_eq!(
        place(&[looping, looping, packing]),
        "save game.py:5 runtime"
    );
    // Its caller is in fewer samples, since some were cut short.
    assert_eq!(
        place(&[looping, looping, "AUTHOR,game.py,5:save"]),
        "save game.py:5 runtime"
    );
    assert_eq!(
        place(&["STANDARD,json.py,1:loads PACKAGE,app.py,2:run"]),
        "run app.py:2 runtime"
    );
    assert_eq!(
        place(&["libgtk.so:measure libglib.so:run SYSTEM,app.py,2:main"]),
        "measure - libgtk.so"
    );
    assert_eq!(
        place(&["STANDARD,,0:sort AUTHOR,,0: AUTHOR,,0:main"]),
        "- - -"
    );
    assert_eq!(place(&["game.exe: game.exe:"]), "- - game.exe");
}

#[test]
fn a_stack_is_shown_only_if_it_stands_for_most_of_the_time() {
    let root = |stacks: &[&str]| {
        let stall = Stall::new(200).waits(APP, (Sleep::Futex, AWAY), WORKER);
        let verdicts = stall.runs(WORKER).sampled(WORKER, stacks).judge();
        let root = only_hitch(&verdicts).root_cause.clone();
        (root.stack.len(), root.shortfall.unwrap_or_default())
    };
    let sending = "libc.so.6:sendmsg app:reply";
    assert_eq!(root(&[sending; 6]), (2, String::new()));
    assert_eq!(root(&[sending, "", "", "", ""]), (0, NO_FILE.into()));
    assert_eq!(
        root(&[sending]),
        (0, "too little of that time was sampled".into())
    );
    let scattered = root(&["a:one", "b:two", "c:three", "d:four"]);
    assert_eq!(
        scattered,
        (0, "no one function took most of that time".into())
    );
}

#[test]
fn journals_full_of_nonsense_cost_no_frame() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../tests/recordings/threaded.ftr"
    );
    let (mut source, mut sound) = (FileSource::open(path.as_ref()).unwrap(), Vec::new());
    while sound.len() < 4000 && source.read_entries(&mut sound).unwrap() {}
    let frames = |entries: Vec<Event>| judge(entries, Options::default()).frames().count();
    let sound_frames = frames(sound.clone());
    let mut spoiled = 0;
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut spoil = |value: u64| match random.u8(..24) {
            0 => [0, 1, i64::MAX as u64, i64::MIN as u64, u64::MAX][random.usize(..5)],
            1 => random.u64(..) >> random.u32(..64),
            _ => value,
        };
        let mut entries = sound.clone();
        for entry in &mut entries {
            let Some(Kind::Journal(journal)) = &mut entry.kind else {
                continue;
            };
            spoiled += 1;
            journal.from_ns = spoil(journal.from_ns);
            for wait in &mut journal.waits {
                wait.end_us = spoil(wait.end_us as u64) as i64;
                (wait.asleep_us, wait.queued_us) = (spoil(wait.asleep_us), spoil(wait.queued_us));
                wait.waker = spoil(wait.waker.into()) as u32;
                wait.sleep = spoil(wait.sleep as u64) as i32;
            }
            for run in &mut journal.runs {
                (run.end_us, run.span_us) = (spoil(run.end_us as u64) as i64, spoil(run.span_us));
            }
        }
        assert_eq!(frames(entries), sound_frames, "seed {seed}");
    }
    assert!(spoiled >= 200);
}

#[test]
fn a_run_that_untimed_handlers_could_account_for_is_of_unknown_cause() {
    let kind = |hidden_ms: u32, disturbed_percent| {
        let mut stall = Stall::new(60).runs(APP);
        stall.journal.untimed_handler_us = hidden_ms * 1000;
        let stall = stall.hindered(APP, hindrance::Kind::UntimedHandlers, 0, disturbed_percent);
        let verdicts = stall.judge();
        let root = &only_hitch(&verdicts).root_cause;
        let says_why = (root.shortfall.as_ref()).is_some_and(|it| it.contains("not timed"));
        assert_eq!(says_why, root.kind == RootKind::Unknown);
        root.kind
    };
    assert_eq!([kind(4, 0), kind(4, 20)], [RootKind::Cpu; 2]);
    assert_eq!([kind(4, 80), kind(50, 0)], [RootKind::Unknown; 2]);
}

#[test]
fn interrupts_are_the_root_where_they_took_most_of_the_time() {
    use hindrance::Kind::{HardInterrupt, SoftInterrupt};
    let spins = |stall: Stall| stall.runs(APP);
    let mostly = |stall| spins(stall).hindered(APP, SoftInterrupt, 0, 90);
    assert_chain(mostly, RootKind::Interrupt, &[APP]);
    let hardly = |stall| spins(stall).hindered(APP, HardInterrupt, 9, 20);
    assert_chain(hardly, RootKind::Cpu, &[APP]);
    let elsewhere = |stall| spins(stall).hindered(STRANGER, HardInterrupt, 9, 90);
    assert_chain(elsewhere, RootKind::Cpu, &[APP]);
    for met in [STRANGER, IDLE_CPU] {
        let queued = Stall::new(200).waits(APP, (Sleep::None, 0), INTERRUPT);
        let verdicts = queued.runs(met).hindered(met, HardInterrupt, 9, 90).judge();
        let root = &only_hitch(&verdicts).root_cause;
        assert_eq!((root.kind, root.irq), (RootKind::Interrupt, Some(9)));
    }
}

#[test]
fn the_holder_of_the_displays_lock_is_the_root_whether_the_waiter_sleeps_or_spins() {
    let held = |stall: Stall| {
        stall
            .runs(STRANGER)
            .hindered(APP, hindrance::Kind::DisplayLock, STRANGER, 100)
    };
    let sleeps = |stall| held(stall).waits(APP, (Sleep::Other, AWAY), STRANGER);
    assert_chain(sleeps, RootKind::Driver, &[APP, STRANGER]);
    assert_chain(
        |stall| held(stall).runs(APP),
        RootKind::Driver,
        &[APP, STRANGER],
    );
}

#[test]
fn a_gap_in_which_the_journals_rested_is_idle_only_if_the_app_was_seen_at_rest() {
    for (resting, pauses) in [(APP, 0), (STRANGER, 1)] {
        let mut stall = Stall::new(40_000);
        let resting = vec![resting];
        let stillness = Kind::Stillness(event::Stillness { resting });
        let still_ns = (stall.from_ns + 30_000 * MS) as u64;
        stall.scene.details.push(event::at(still_ns, stillness));
        assert_eq!(stall.scene.judge().counts(), (0, 0, pauses));
    }
}
