//! Stacks around late frames name the right functions, and give away nothing else.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::process::Command;
use std::sync::LazyLock;

use frametrace::internals::event::{Event, Kind, StackSample};
use frametrace::source::file::FileSource;
use frametrace_tests::truth::Spin;
use prost::Message;
use xtask::host;
use xtask::lab::{self, Guest, Kernel, Output};

use crate::support::{Recording, assert_says, shared_run, test_each};

const SECRET: &str = "correct-horse-battery";

const SPINS: &str = r#"
cp -r /lab/built /tmp/apps
cp /lab/bin/spinner /tmp/apps/
cd /tmp/apps
spin() { ./spinner --c-library "$PWD/libspins.so" --c-program ./spins "$@"; }
cd /out
start_capture spins
(cd /tmp/apps; spin --truth /out/spins.json --rounds 4 {rust,c}-{app,worker,process} nap)
(cd /tmp/apps/stripped; spin --truth /out/stripped.json rust-app c-app c-process)
for name in stack-keeper stack-resolver; do
    cat "/proc/$(pgrep -x $name)/status" >$name.status
    ls -l "/proc/$(pgrep -x $name)/fd" >$name.files
done
rm -r /tmp/apps
stop_capture
"#;

const TROUBLE: &str = r#"
spin() { spinner --truth "$1.json" "${@:2}"; }
start_capture secret
spin secret rust-app
ring-dump --stacks >secret.ring
stop_capture
start_capture off --no-stacks
spin off rust-app nap
ring-dump --stacks >off.ring
pgrep stack- >off.processes || true
stop_capture

# The agent is nobody, whom the kernel tells nothing of root's processes.
mkdir -m 777 /tmp/recordings
frametrace agent --recordings /tmp/recordings 2>agent.log &
agent=$!
wait_until grep -q serving agent.log
spin agent --rounds 2 rust-app
cat "/proc/$(pgrep -x stack-resolver)/status" >agent-resolver.status
for pid in $agent $(pgrep stack-); do grep -E '^(Rss|Pss):' "/proc/$pid/smaps_rollup"; done >memory.txt
# The first is taken to be starved, and its stack goes to a second.
kill -STOP "$(pgrep -x stack-resolver)"
spin stopped rust-app
sleep 4
kill -STOP "$(pgrep -x stack-resolver)"
spin hung rust-app
sleep 2.5
spin after-hang rust-app
kill -KILL "$(pgrep -x stack-resolver)"
spin after-death rust-app

mkdir -m 700 /tmp/private
cp /lab/built/libspins.so /tmp/private/
spin private --c-library /tmp/private/libspins.so c-app
# The loader does not read section headers, so it does not mind that these lie beyond the end.
cp /lab/built/libspins.so /tmp/libbroken.so
printf '\377\377\377\177' | dd of=/tmp/libbroken.so bs=1 seek=40 conv=notrunc status=none
spin broken --c-library /tmp/libbroken.so c-app
cp /lab/built/libspins.so /tmp/libreplaced.so
spin replaced --c-library /tmp/libreplaced.so c-app &
wait_until grep -qs libreplaced "/proc/$(sleep 0.1; pgrep -o -x spinner)/maps"
rm /tmp/libreplaced.so
mkfifo "/tmp/libreplaced.so (deleted)"
wait $!
sleep 2
curl -fsS http://127.0.0.1:9470/metrics >metrics.txt
rm -f /tmp/recordings/*
kill -USR1 $agent
wait_until sh -c 'cp /tmp/recordings/*.ftr agent.ftr 2>/dev/null'
kill -KILL $agent
sleep 0.5
pgrep --runstates R,S,D stack- >left.txt || true

start_weston
start_capture real
LD_PRELOAD="libz.so.1 /lab/built/libspins.so" weston-simple-shm >real.txt &
wait_until awk 'END { exit NR < 4 }' real.txt
kill $!
stop_capture
"#;

/// spins.c as a library and a program, and stripped copies of those and of the spinner.
static BUILT: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let script = "cc -O2 -fomit-frame-pointer -fno-toplevel-reorder -Wall -Wextra -Werror \
            -Wl,--build-id -fPIC \"$1\" -o spins \
        && cc -O2 -fomit-frame-pointer -fno-toplevel-reorder -Wl,--build-id -fPIC -shared \"$1\" \
            -o libspins.so \
        && mkdir stripped && cp spins libspins.so \"$2\" stripped && strip stripped/*";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).current_dir(folder.path());
    shell.arg(host::workspace().join("tests/scenarios/spins.c"));
    host::output(shell.arg(lab::binary("spinner").unwrap())).unwrap();
    folder
});

fn boot(name: &str, kernel: Kernel, script: &str) -> Output {
    let guest = Guest::new(name, kernel).file("built", BUILT.path());
    shared_run(&guest, &format!("export SECRET={SECRET}{script}"))
}

fn spins(kernel: Kernel) -> Output {
    boot("stacks", kernel, SPINS)
}

fn trouble() -> Output {
    boot("stack-trouble", Kernel::V6_12, TROUBLE)
}

fn entries(run: &Output, name: &str) -> Vec<Event> {
    let mut source = FileSource::open(&run.path(&format!("{name}.ftr"))).unwrap();
    let mut entries = Vec::new();
    while source.read_entries(&mut entries).unwrap() {}
    entries
}

fn samples(run: &Output, name: &str) -> Vec<StackSample> {
    let stack = |event: Event| match event.kind {
        Some(Kind::Stack(sample)) => Some(sample),
        _ => None,
    };
    entries(run, name).into_iter().filter_map(stack).collect()
}

fn during(samples: &[StackSample], tid: u32, span_ns: RangeInclusive<u64>) -> Vec<StackSample> {
    let is_its = |it: &&StackSample| it.tid == tid && span_ns.contains(&it.sampled_ns);
    samples.iter().filter(is_its).cloned().collect()
}

/// Each stall that a workload wrote to `TRUTH.json`, with the samples of the thread that made it.
fn stalls(run: &Output, recording: &str, truth: &str) -> Vec<(Spin, Vec<StackSample>)> {
    let samples = samples(run, recording);
    let spins: Vec<Spin> = run.json(&format!("{truth}.json")).unwrap();
    let with_samples = |spin: Spin| {
        let its = during(&samples, spin.tid, spin.start_ns..=spin.end_ns);
        (spin, its)
    };
    spins.into_iter().map(with_samples).collect()
}

fn functions(sample: &StackSample) -> Vec<&str> {
    sample.frames.iter().map(|it| &*it.function).collect()
}

/// Whether more than half of the samples begin with these functions.
fn mostly_in(samples: &[StackSample], innermost: &[&str]) -> bool {
    let matching = (samples.iter()).filter(|it| functions(it).starts_with(innermost));
    matching.count() * 2 > samples.len()
}

fn contains(haystack: &[u8], needle: &str) -> bool {
    (haystack.windows(needle.len())).any(|window| window == needle.as_bytes())
}

const RUST_SPIN: [&str; 3] = [
    "spinner::rust_spin",
    "spinner::rust_work",
    "spinner::with_secret",
];

fn true_stack(spin: &Spin) -> &'static [&'static str] {
    match &*spin.kind {
        "c-app" | "c-worker" => &["c_spin", "c_work", "spinner::with_secret"],
        "c-process" => &["c_spin", "c_work", "main"],
        _ => &RUST_SPIN,
    }
}

fn spins_are_named_in_the_app_its_worker_and_another_process(kernel: Kernel) {
    let mut named: BTreeMap<String, u32> = BTreeMap::new();
    for (spin, samples) in stalls(&spins(kernel), "spins", "spins") {
        let is_named = match &*spin.kind {
            "nap" => (samples.iter())
                .any(|it| it.waiting && functions(it).contains(&"spinner::rust_nap")),
            _ => mostly_in(&samples, true_stack(&spin)),
        };
        *named.entry(spin.kind).or_default() += u32::from(is_named);
    }
    assert_eq!(named.values().collect::<Vec<_>>(), [&4; 7], "{named:?}");
}

fn the_report_gives_each_spin_its_function(kernel: Kernel) {
    let run = spins(kernel);
    let report: serde_json::Value = run.json("spins.live.json").unwrap();
    let hitches = report["hitches"].as_array().unwrap();
    for spin in run.json::<Vec<Spin>>("spins.json").unwrap() {
        let span_ns = spin.end_ns..spin.end_ns + 40_000_000;
        let mut roots = (hitches.iter())
            .filter(|hitch| span_ns.contains(&hitch["present_ns"].as_u64().unwrap()))
            .map(|hitch| &hitch["root_cause"]);
        let root = roots.next().unwrap_or_else(|| panic!("missed: {spin:?}"));
        assert_eq!(root["tid"], spin.tid, "{spin:?}: {root}");
        if spin.kind != "nap" {
            assert_eq!(root["function"], true_stack(&spin)[0], "{spin:?}: {root}");
        }
    }
}

fn the_late_thread_is_seen_where_it_waits(kernel: Kernel) {
    let run = spins(kernel);
    let (samples, spins) = (samples(&run, "spins"), stalls(&run, "spins", "spins"));
    let waits: Vec<_> = spins
        .iter()
        .filter(|(it, _)| it.tid != it.app_pid)
        .collect();
    assert_eq!(waits.len(), 16);
    for (spin, _) in waits {
        let place = match spin.pid == spin.app_pid {
            true => "recv",
            false => "spinner::SpinServer::ask",
        };
        let its = during(&samples, spin.app_pid, spin.start_ns..=spin.end_ns);
        let is_there = |it: &StackSample| it.waiting && functions(it).concat().contains(place);
        assert!(its.iter().any(is_there), "{spin:?}: {its:#?}");
    }
}

fn a_stripped_binary_gives_an_offset_and_no_name(kernel: Kernel) {
    let run = spins(kernel);
    let whole = stalls(&run, "spins", "spins");
    let stripped = stalls(&run, "spins", "stripped");
    assert_eq!(stripped.len(), 3);
    for (spin, samples) in stripped {
        let mut twins = whole.iter().filter(|(it, _)| it.kind == spin.kind);
        let mut twins = twins.next().unwrap().1.iter();
        let twin = twins.find(|it| functions(it).starts_with(true_stack(&spin)));
        let twin = &twin.unwrap().frames;
        let is_twin = |sample: &&StackSample| {
            let [innermost, caller, ..] = &sample.frames[..] else {
                return false;
            };
            (&*innermost.function, &innermost.module) == ("", &twin[0].module)
                && (innermost.build_id.len(), &innermost.build_id) == (20, &twin[0].build_id)
                && caller.offset == twin[1].offset
                && sample.shortfall.contains("has no symbol there")
        };
        let count = samples.iter().filter(is_twin).count();
        assert!(count * 2 > samples.len(), "{spin:?}: {samples:#?}");
    }
}

fn a_replay_without_the_binaries_gives_the_same_report(kernel: Kernel) {
    let run = spins(kernel);
    let live = run.text("spins.live.json").unwrap();
    let replayed = Recording::new(run, kernel, "spins").text(&["--format", "json"]);
    assert_eq!(live, replayed);
}

test_each!([linux_6_1 = Kernel::V6_1, linux_6_12 = Kernel::V6_12, newest = Kernel::Newest]:
    spins_are_named_in_the_app_its_worker_and_another_process,
    the_report_gives_each_spin_its_function,
    the_late_thread_is_seen_where_it_waits,
    a_stripped_binary_gives_an_offset_and_no_name,
    a_replay_without_the_binaries_gives_the_same_report,
);

#[test]
fn punctual_frames_leave_no_stack() {
    let run = spins(Kernel::V6_12);
    let spins: Vec<Spin> = run.json("spins.json").unwrap();
    let (first, last) = (&spins[0], &spins[spins.len() - 1]);
    // From when the app has found its rhythm.
    let span_ns = first.start_ns - 300_000_000..=last.end_ns + 300_000_000;
    for sample in during(&samples(&run, "spins"), first.app_pid, span_ns) {
        let is_near = |it: &Spin| (it.start_ns..it.end_ns + 5_000_000).contains(&sample.sampled_ns);
        assert!(spins.iter().any(is_near), "{sample:#?}");
    }
}

#[test]
fn a_debian_program_stalled_in_a_debian_library_names_its_function() {
    let run = trouble();
    let (samples, log) = (samples(&run, "real"), run.text("real.txt").unwrap());
    // The last may have been cut short.
    for line in &log.lines().collect::<Vec<_>>()[..3] {
        let numbers: Vec<u64> = line.split(' ').map(|it| it.parse().unwrap()).collect();
        let its = during(&samples, numbers[0] as u32, numbers[1]..=numbers[2]);
        let is_named = mostly_in(&its, &["adler32_z", "wl_display_dispatch", ""]);
        assert!(is_named, "{its:#?}");
        let modules = its[its.len() / 2].frames.iter().map(|it| &*it.module);
        let modules = modules.collect::<Vec<_>>().join(" ");
        assert!(modules.starts_with("libz.so.1"), "{modules}");
        assert_says(&modules, "libspins.so weston-simple-shm libc.so.6");
    }
}

#[test]
fn a_secret_on_a_stack_is_in_no_output_or_recording() {
    let run = trouble();
    let read = |name: &str| std::fs::read(run.path(name)).unwrap();
    assert!(contains(&read("secret.ring"), SECRET), "it was not copied");
    let mut outputs = ["secret.live.json", "secret.log", "agent.log", "metrics.txt"]
        .map(read)
        .to_vec();
    for name in ["secret", "agent"] {
        outputs.extend(entries(&run, name).iter().map(Event::encode_to_vec));
        // A run-time address is far larger than any of these files.
        let samples = samples(&run, name);
        let offsets = samples.iter().flat_map(|it| &it.frames).map(|it| it.offset);
        assert!(offsets.max().unwrap() < 1 << 28);
    }
    for format in ["text", "frames", "csv", "html", "perfetto"] {
        let mut frametrace = Command::new(lab::binary("frametrace").unwrap());
        frametrace.arg("report").arg(run.path("secret.ftr"));
        let output = frametrace.args(["--format", format]).output().unwrap();
        assert!(output.status.success(), "{format}");
        outputs.push(output.stdout);
    }
    assert!(!outputs.iter().any(|it| contains(it, &SECRET[..8])));
}

#[test]
fn no_stacks_copies_nothing_and_starts_nothing() {
    let run = trouble();
    assert_eq!(run.text("off.ring").unwrap(), "");
    assert_eq!(run.text("off.processes").unwrap(), "");
    assert_eq!(samples(&run, "off"), []);
    let report = Recording::new(run, Kernel::V6_12, "off").report(&[]);
    assert_eq!(report.hitches.len(), 2);
}

#[test]
fn the_helpers_hold_no_privilege_and_no_probe_and_end_with_frametrace() {
    let (capture, agent) = (spins(Kernel::V6_12), trouble());
    let as_nobody = agent.text("agent-resolver.status").unwrap();
    assert_says(&as_nobody, "Uid: 65534 65534 65534 65534");
    let as_root = ["stack-keeper.status", "stack-resolver.status"];
    let [keeper, resolver] = as_root.map(|file| capture.text(file).unwrap());
    for status in [keeper, resolver, as_nobody] {
        assert_says(&status, "CapPrm: 0000000000000000 CapEff: 0000000000000000");
        assert_says(&status, "NoNewPrivs: 1");
    }
    let files = capture.text("stack-keeper.files").unwrap();
    assert_eq!(files.matches("bpf").count(), 2, "{files}");
    assert!(!files.contains("perf_event") && !files.contains("spins.ftr"));
    let files = capture.text("stack-resolver.files").unwrap();
    assert!(files.contains("libspins.so") && !files.contains("bpf"));
    assert_eq!(agent.text("left.txt").unwrap(), "");
}

#[test]
fn a_resolver_that_hangs_or_dies_costs_that_stack_and_says_so() {
    let run = trouble();
    for truth in ["agent", "stopped", "after-hang", "after-death"] {
        let (_, samples) = &stalls(&run, "agent", truth)[0];
        assert!(mostly_in(samples, &RUST_SPIN), "{truth}: {samples:#?}");
    }
    let is_lost = |it: &&StackSample| it.shortfall.contains("the resolver took over 2 s");
    assert_eq!(samples(&run, "agent").iter().filter(is_lost).count(), 1);
    // Nothing has priority here, so a workload that is starting may cost a frame of another cause.
    let spins = r#"frametrace_hitches_total{display="card0/Virtual-1",cause="cpu"} 9"#;
    assert_says(&run.text("metrics.txt").unwrap(), spins);
}

#[test]
fn an_unreadable_malformed_or_replaced_library_gives_an_offset_and_the_reason() {
    for (truth, reason) in [
        ("private", "libspins.so cannot be read"),
        ("broken", "libbroken.so is not a valid ELF file"),
        ("replaced", "libreplaced.so has been deleted or replaced"),
    ] {
        let (_, samples) = &stalls(&trouble(), "agent", truth)[0];
        let says_why = |it: &&StackSample| {
            it.shortfall.starts_with(reason) && functions(it) == [""] && it.frames[0].offset != 0
        };
        let count = samples.iter().filter(says_why).count();
        assert!(count * 2 > samples.len(), "{truth}: {samples:#?}");
    }
}
