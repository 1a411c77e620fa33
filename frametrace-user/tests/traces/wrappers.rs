//! Traces inside something else: a call graph, a web page, a note.

use crate::shapes::{Animation, Lines, MS, counts, judged, named, run, spread};
use crate::{flips, only, read, try_read, warnings};

/// `columns` makes what stands before the code, from the time.
fn call_graph(columns: impl Fn(String) -> String) -> String {
    let mut lines = Animation::with_three_hitches(60).delivered("00ab").0;
    lines.sort();
    let mut text = "# tracer: function_graph\n#\n".to_owned();
    for (time_ns, _, _, event) in lines {
        let time = format!(
            "{:5}.{:06}",
            time_ns / 1_000_000_000,
            time_ns / 1000 % 1_000_000
        );
        let start = columns(time);
        text += &format!("{start}              |  drm_handle_vblank() {{\n");
        text += &format!("{start}              |    /* {event} */\n");
        text += &format!("{start}+ 12.000 us   |  }} /* drm_handle_vblank */\n");
        text += " ------------------------------------------\n";
        text += "  0)    <idle>-0    =>   weston-412  \n";
    }
    text
}

#[test]
fn function_graph_gives_the_same_verdicts_with_any_columns() {
    let forms: [fn(String) -> String; 4] = [
        |time| format!("{time} |   0)    <idle>-0    | "),
        |time| format!("{time} |   0) "),
        |time| format!("{time} |   0)    <idle>-0    |  d.h1. | "),
        |time| format!("{time} | "),
    ];
    for form in forms {
        let text = call_graph(form);
        assert_eq!(warnings(&read(&text)), [""; 0]);
        let (report, exit_code) = judged(text);
        assert_eq!(
            (counts(&report["displays"][0]), exit_code),
            ([414, 3, 6], 3)
        );
    }
}

#[test]
fn function_graph_without_times_is_refused_with_the_option() {
    let output = run(call_graph(|_| " 0) ".to_owned()), &[]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("funcgraph-abstime"));
}

fn systrace(tgid: &str) -> String {
    let mut lines = Lines::default();
    for number in 0..120 {
        let time_ns = 9000 * MS + number * 16 * MS;
        let fence = format!("driver=kgsl-timeline timeline=kgsl-3d0 context=4 seqno={number}");
        let task = format!("<...>-2431 ({tgid})");
        lines.add(time_ns, 2, &task, &format!("dma_fence_init: {fence}"));
        let latency_ns = if number == 119 { 20 * MS } else { 4 * MS };
        lines.interrupt(
            time_ns + latency_ns,
            &format!("dma_fence_signaled: {fence}"),
        );
    }
    let processes = "PROCESS DUMP\n\
        USER   PID PPID VSZ RSS WCHAN PC S NAME COMM\n\
        u0_a9 2400  610 900  80 0     0  S org.example.app org.example.app\n\
        USER   PID  TID CMD\n\
        u0_a9 2400 2431 RenderThread\n";
    let viewer = format!(
        "{}\nx-1 [000] 1.0: drm_vblank_event: crtc=0, seq=1\n",
        "f();".repeat(40_000)
    );
    let blocks = [processes, &lines.text(), "{\"traceEvents\": []}"];
    let blocks = blocks.map(|block| {
        format!("<script class=\"trace-data\" type=\"application/text\">\n{block}  </script>\n")
    });
    format!(
        "<!DOCTYPE html>\n<script>\n{viewer}</script>\n{}</html>\n",
        blocks.concat()
    )
}

#[test]
fn systrace_names_processes_from_its_list_and_the_page_is_no_damage() {
    for tgid in [" 2400", "-----"] {
        let page = systrace(tgid);
        assert_eq!(warnings(&read(&page)), [""; 0]);
        assert_eq!(only!(read(&page), Vblank), []);
        let (report, exit_code) = judged(page);
        let app = named(&report, "org.example.app");
        assert_eq!((app["pid"].as_u64(), exit_code), (Some(2400), 4));
        assert_eq!(spread(&app["fence_latency_ms"]), [120.0, 4.0, 20.0]);
    }
    let error = try_read("<!doctype html>\n<p>A report</p>\n").unwrap_err();
    assert!(error.to_string().contains("holds no trace"));
}

#[test]
fn a_title_or_a_pasted_command_changes_nothing() {
    let title = "Kiosk 12, after the update\n\n$ trace-cmd report -t --cpu=0\n";
    assert_eq!(
        read(title.to_owned() + &flips(0, 0..9)),
        read(flips(0, 0..9))
    );

    let cut = &flips(0, 0..9)[32..];
    assert!(warnings(&read(cut))[0].contains("line 1"));
}
