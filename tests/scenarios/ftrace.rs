//! One run, recorded at once by frametrace, trace-cmd, perf and the kernel's own tracer.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::process::Command;

use frametrace::stats::Report;
use frametrace_tests::plan::FaultKind;
use frametrace_tests::truth::Truth;
use serde::Deserialize;
use xtask::host;
use xtask::lab::{self, Guest, Kernel, Output};

use crate::support::{assert_near, shared_run, test_each};

const SCRIPT: &str = r#"
modprobe vgem
mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
own=/sys/kernel/tracing/instances/own
mkdir $own
echo 1 >$own/options/record-tgid
echo 'drm:* dma_fence:* gpu_scheduler:*' >$own/set_event
start_capture frametrace
trace-cmd record -o /tmp/trace.dat -e drm -e dma_fence -e gpu_scheduler \
    perf record -q -o /tmp/perf.data -a -e 'drm:*' -e 'dma_fence:*' -e 'gpu_scheduler:*' -- \
    flipper --truth flipper.json job-ms=2 frames=40 faults=20:spin,sleep,job frames=20 pause=900 frames=30
stop_capture
echo 0 >$own/tracing_on
cat $own/trace >kernel.txt
echo 1 >$own/options/latency-format
cat $own/trace >kernel-latency.txt
for layout in '' -t -l -R --ts-diff; do
    trace-cmd report $layout -i /tmp/trace.dat >"trace-cmd$layout.txt"
done
perf script -i /tmp/perf.data >perf.txt
perf script --ns --header -F +pid -i /tmp/perf.data | gzip >perf-ns.txt.gz
cp /tmp/trace.dat /tmp/perf.data .
"#;

const TEXTS: [&str; 9] = [
    "kernel.txt",
    "kernel-latency.txt",
    "trace-cmd.txt",
    "trace-cmd-t.txt",
    "trace-cmd-l.txt",
    "trace-cmd-R.txt",
    "trace-cmd--ts-diff.txt",
    "perf.txt",
    "perf-ns.txt.gz",
];

// The scheduler's tracepoints have different names and fields in these two.
test_each!([linux_6_12 = Kernel::V6_12, newest = Kernel::Newest]:
    every_tool_gives_the_same_flips_and_missed_vsyncs,
    every_tool_gives_the_same_gpu_jobs,
    binary_traces_get_the_command_that_converts_them,
);

fn run(kernel: Kernel) -> Output {
    shared_run(&Guest::new("ftrace", kernel).gpu(), SCRIPT)
}

fn report_command(run: &Output, file: &str, format: &str) -> Command {
    let mut command = Command::new(lab::binary("frametrace").unwrap());
    command
        .args(["report", "--format", format])
        .arg(run.path(file));
    command
}

#[derive(Deserialize)]
struct Flip {
    sequence: u64,
    missed_vsyncs: Option<u32>,
}

/// The missed vsyncs of each flip, by its vblank number.
fn flips(run: &Output, file: &str, span: &RangeInclusive<u64>) -> BTreeMap<u64, u32> {
    let lines = host::output(&mut report_command(run, file, "frames")).unwrap();
    let flips = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap());
    let flips = flips.filter(|flip: &Flip| span.contains(&flip.sequence));
    let flips = flips.map(|flip| (flip.sequence, flip.missed_vsyncs.unwrap_or(0)));
    flips.collect()
}

fn every_tool_gives_the_same_flips_and_missed_vsyncs(kernel: Kernel) {
    let run = run(kernel);
    let truth: Truth = run.json("flipper.json").unwrap();
    let shown = truth.frames.iter().map(|frame| frame.shown.unwrap());
    let mut expected: BTreeMap<u64, u32> = shown.map(|shown| (shown.sequence, 0)).collect();
    let late = truth.late_frames();
    assert_eq!(late.len(), 20);
    expected.extend(
        late.iter()
            .map(|late| (late.shown.sequence, late.missed_vsyncs)),
    );
    let span = *expected.keys().next().unwrap()..=*expected.keys().last().unwrap();
    for file in TEXTS.into_iter().chain(["frametrace.ftr"]) {
        assert_eq!(flips(&run, file, &span), expected, "{file}");
    }
}

fn every_tool_gives_the_same_gpu_jobs(kernel: Kernel) {
    let run = run(kernel);
    let truth: Truth = run.json("flipper.json").unwrap();
    let faults = truth.frames.iter().map(|frame| frame.fault);
    let with_jobs = faults.filter(|fault| fault.is_none_or(|fault| fault.kind == FaultKind::Job));
    let with_jobs = with_jobs.count() as u64;
    for file in TEXTS {
        let json = host::output(&mut report_command(&run, file, "json")).unwrap();
        let report: Report = serde_json::from_str(&json).unwrap();
        let unreadable = |text: &&String| text.contains("unreadable");
        assert_eq!(report.warnings.iter().find(unreadable), None, "{file}");
        let [flipper] = &report.processes[..] else {
            panic!("{file}: {:?}", report.processes);
        };
        assert_eq!((flipper.pid, flipper.name.as_str()), (truth.pid, "flipper"));
        let jobs = flipper.gpu_job_ms.as_ref().unwrap();
        assert_eq!(jobs.count, with_jobs, "{file}");
        assert_near(jobs.p50, 2.0, 0.1);
    }
}

fn binary_traces_get_the_command_that_converts_them(kernel: Kernel) {
    for (file, advice) in [
        ("trace.dat", "trace-cmd report"),
        ("perf.data", "perf script"),
    ] {
        let output = report_command(&run(kernel), file, "text").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(advice));
    }
}
