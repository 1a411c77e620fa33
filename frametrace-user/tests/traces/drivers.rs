//! Flips and GPU work that only a driver's own events, or only some deliveries, tell of.

use serde_json::json;

use crate::shapes::{Animation, Lines, MS, counts, judged, named, spread};
use crate::{only, read, warnings};

const FILE: &str = "00000000beef0042";

#[test]
fn a_commit_that_wants_no_event_is_no_frame_and_its_refresh_is_missed() {
    let taken = [300, 600, 900, 1200, 1500];
    let animation = Animation::missing(60, 1800, &taken);
    for null in ["0000000000000000", "(nil)", "          (null)", "0x0"] {
        let mut lines = animation.delivered(FILE);
        for refresh in taken {
            animation.deliver(&mut lines, refresh, null);
        }
        let (report, exit_code) = judged(lines.text());
        assert_eq!(counts(&report["displays"][0]), [1795, 5, 5], "{null}");
        let period_ms = report["patterns"][0]["period_ms"].as_f64().unwrap();
        assert_eq!((period_ms.round(), exit_code), (5000.0, 3));
    }
}

#[test]
fn deliveries_to_nobody_are_frames_only_if_all_are() {
    let animation = Animation::with_three_hitches(60);
    let (report, _) = judged(animation.delivered("0000000000000000").text());
    assert_eq!(counts(&report["displays"][0]), [414, 3, 6]);

    // The first that goes to a process comes long after them.
    let flips = (6000..6100).collect();
    let late = Animation { hz: 60, flips };
    let mut lines = late.delivered("(____ptrval____)");
    for refresh in [10, 310, 610] {
        late.deliver(&mut lines, refresh, "(nil)");
    }
    let events = read(lines.text());
    assert_eq!(only!(events, Delivery).len(), 100);
    assert!(warnings(&events)[0].contains("there were 3"));
}

/// Adds those of a commit's events whose names hold one of `recorded`.
fn msm_commits(lines: &mut Lines, animation: &Animation, crtc: u32, recorded: &[&str]) {
    let (mask, id) = (1 << crtc, 90 - crtc * 7);
    let steps = [
        (
            0,
            format!("msm_atomic_commit_tail_start: async=0 crtc_mask={mask:x}"),
        ),
        (100, format!("msm_atomic_flush_commit: crtc_mask={mask:x}")),
        (3150, format!("dpu_crtc_complete_flip: id={id}")),
        (
            3200,
            format!("msm_atomic_commit_tail_finish: async=0 crtc_mask={mask:x}"),
        ),
    ];
    for &refresh in &animation.flips {
        for (offset_us, event) in &steps {
            if recorded.iter().any(|name| event.contains(name)) {
                let time_ns = animation.time_ns(refresh) - 3 * MS + offset_us * 1000;
                lines.add(time_ns, 1, &format!("kworker/u8:{crtc}-7{crtc}"), event);
            }
        }
    }
}

#[test]
fn msm_flips_find_their_crtc_whichever_events_were_recorded() {
    let (first, second) = (
        Animation::missing(60, 280, &[]),
        Animation::with_three_hitches(90),
    );
    for recorded in [&["msm_", "dpu_"][..], &["msm_"], &["dpu_"]] {
        let mut lines = first.vblanks(0);
        lines.0.extend(second.vblanks(1).0);
        msm_commits(&mut lines, &first, 0, recorded);
        msm_commits(&mut lines, &second, 1, recorded);
        let cursor = "msm_atomic_commit_tail_finish: async=1 crtc_mask=2";
        lines.add(second.time_ns(90) + MS, 1, "kworker/u8:5-75", cursor);
        let (report, exit_code) = judged(lines.text());
        assert_eq!(counts(&report["displays"][0]), [280, 0, 0], "{recorded:?}");
        assert_eq!(counts(&report["displays"][1]), [414, 3, 6], "{recorded:?}");
        assert_eq!(exit_code, 3);
    }
}

#[test]
fn an_armed_intel_plane_is_shown_at_the_next_vblank() {
    let animation = Animation::with_three_hitches(60);
    let place = "frame=9, scanline=700";
    let expected = only!(read(animation.delivered(FILE).text()), Delivery);
    let expected: Vec<u64> = expected.iter().map(|(_, flip)| flip.sequence).collect();
    for (form, with_deliveries) in [
        (
            format!("intel_plane_update_arm: dev 0000:00:02.0, pipe A, plane plane 1A, {place}"),
            false,
        ),
        (
            format!(
                "intel_plane_update_arm: dev 0000:00:02.0, pipe A, plane 1A, {place}, format=XR24"
            ),
            false,
        ),
        (
            format!("intel_update_plane: pipe A, plane 1A, {place}"),
            false,
        ),
        (format!("i915_pipe_update_end: pipe A, {place}"), false),
        (
            "intel_pipe_update_end: pipe=0 frame=9 scanline=700".to_owned(),
            false,
        ),
        (
            format!("intel_pipe_update_end: dev 0000:00:02.0, pipe A, {place}"),
            true,
        ),
    ] {
        let mut lines = match with_deliveries {
            true => animation.delivered(FILE),
            false => animation.vblanks(0),
        };
        for &refresh in &animation.flips {
            // A commit arms each of its planes.
            for early_ns in [12 * MS, 12 * MS - 3000] {
                lines.add(
                    animation.time_ns(refresh) - early_ns,
                    1,
                    "kworker/u9:0-91",
                    &form,
                );
            }
        }
        let cursor = format!("intel_plane_update_arm: pipe A, plane cursor A, {place}");
        lines.add(animation.time_ns(90) - MS, 1, "Xorg-900", &cursor);
        let text = lines.text();
        let flips = only!(read(&text), Delivery);
        let flips: Vec<u64> = flips.iter().map(|(_, flip)| flip.sequence).collect();
        assert_eq!(flips, expected, "{form}");
        let (report, exit_code) = judged(text);
        assert_eq!(
            (counts(&report["displays"][0]), exit_code),
            ([414, 3, 6], 3)
        );
    }
}

const I915_START_NS: u64 = 500_000 * MS;

/// A process that sends one request a refresh, each of which takes `run_ns`.
fn i915_requests(
    lines: &mut Lines,
    task: &str,
    cpu: u32,
    numbers: std::ops::Range<u64>,
    run_ns: u64,
) {
    for number in numbers {
        let time_ns = I915_START_NS + number * 16 * MS;
        let request = format!("dev=0, engine={cpu}:0, ctx={cpu}, seqno={}", number * 2);
        for (offset_ns, step) in [(0, "queue"), (10_000, "add"), (20_000, "in")] {
            let event = format!("i915_request_{step}: {request}");
            lines.add(time_ns + offset_ns, cpu, task, &event);
        }
        let out = format!("i915_request_out: {request}, completed?=1");
        lines.interrupt(time_ns + run_ns, &out);
    }
}

#[test]
fn i915_requests_are_gpu_work_and_a_late_starter_is_no_loss() {
    let mut lines = Lines::default();
    i915_requests(&mut lines, "Xorg-900", 1, 0..120, MS);
    i915_requests(&mut lines, "encoder-3100", 3, 60..120, 4 * MS);
    let (report, exit_code) = judged(lines.bare());
    assert_eq!((&report["losses"], exit_code), (&json!([]), 4));
    for figure in ["gpu_job_ms", "fence_latency_ms"] {
        assert_eq!(spread(&named(&report, "Xorg")[figure]), [120.0, 1.0, 1.0]);
        assert_eq!(spread(&named(&report, "encoder")[figure]), [60.0, 4.0, 4.0]);
    }
}

#[test]
fn work_that_ends_without_a_beginning_shows_an_overwritten_buffer() {
    let mut lines = Lines::default();
    i915_requests(&mut lines, "Xorg-900", 1, 0..120, MS);
    i915_requests(&mut lines, "encoder-3100", 3, 0..120, 4 * MS);
    let kept_from_ns = I915_START_NS + 960 * MS;
    lines.0.retain(|line| line.1 != 3 || line.0 >= kept_from_ns);
    let losses = only!(read(lines.bare()), Loss);
    assert_eq!(losses[0].1.until_ns, kept_from_ns);
}

#[test]
fn a_request_counts_once_when_preempted_coalesced_or_signalled() {
    let request = |step: &str, seqno: u32| {
        format!("i915_request_{step}: dev=0, engine=0:0, ctx=5, seqno={seqno}")
    };
    let signal =
        |seqno| format!("dma_fence_signaled: driver=i915 timeline=a context=5 seqno={seqno}");
    let events = [
        request("add", 2),
        request("in", 2),
        request("out", 2) + ", completed?=0",
        request("add", 4),
        request("in", 2),
        request("in", 4),
        signal(99),
        request("out", 4) + ", completed?=1",
        signal(2),
        signal(4),
        request("add", 6),
        request("in", 6),
        signal(6),
        request("out", 6) + ", completed?=1",
    ];
    let mut lines = Lines::default();
    for (index, event) in (1..).zip(&events) {
        lines.add(index * MS, 0, "game-7", event);
    }
    let events = read(lines.text());
    let jobs = only!(events, GpuJob).into_iter();
    let mut jobs: Vec<_> = jobs
        .map(|(ns, job)| [job.queued_ns, job.run_ns, ns].map(|ns| ns / MS))
        .collect();
    jobs.sort();
    assert_eq!(jobs, [[1, 2, 8], [4, 6, 8], [11, 12, 13]]);
    let fences = only!(events, Fence).into_iter();
    assert_eq!(fences.filter(|(_, fence)| fence.pid == 7).count(), 3);
}

#[test]
fn a_trace_that_lacks_half_of_the_story_says_what_to_record() {
    for (event, advice) in [
        (
            "i915_request_add: dev=0, engine=0:0, ctx=5, seqno=2",
            "-e dma_fence",
        ),
        (
            "intel_pipe_update_end: pipe B, frame=1, scanline=7",
            "-e drm",
        ),
    ] {
        let events = read(crate::line("kworker/0:1-7", 0, 5, event));
        assert!(warnings(&events)[0].contains(advice), "{event}");
    }
}

#[test]
fn five_thousand_processes_keep_their_names_and_are_counted_once() {
    let mut lines = Lines::default();
    for turn in 0..15_000 {
        let (pid, time_ns) = (1000 + turn % 5000, (9000 + turn) * MS);
        let fence = format!("driver=vgem timeline=a context={pid} seqno={turn}");
        lines.add(
            time_ns,
            0,
            &format!("job{pid}-{pid} ({pid})"),
            &format!("dma_fence_init: {fence}"),
        );
        lines.interrupt(time_ns + MS / 2, &format!("dma_fence_signaled: {fence}"));
    }
    let (report, _) = judged(lines.text());
    let processes = report["processes"].as_array().unwrap();
    assert!(
        processes
            .iter()
            .all(|it| it["name"] == format!("job{}", it["pid"]))
    );
    assert_eq!(processes[0]["fences"], 3);
    let left_out = format!("the {} quietest are left out", 5000 - processes.len());
    assert!(
        report["warnings"].to_string().contains(&left_out),
        "{}",
        report["warnings"]
    );
}
