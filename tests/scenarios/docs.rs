//! The manual's commands work.

use std::fmt::Write;

use xtask::host::workspace;
use xtask::lab::{Guest, Kernel};

use crate::pages::pages;

/// What a page's commands trace with. Installing and building have scenarios of their own.
const TRACERS: [&str; 3] = ["frametrace", "trace-cmd", "perf"];

const PRELUDE: &str = r#"
modprobe vgem
modprobe gpu-sched
mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
flipper frames=1000000 &
# run SECONDS COMMAND: a command that would go on for ever is ended as a user would end it.
run() {
    echo "+ $2"
    for word in $2; do
        if [[ $word == *.ftr && ! -e $word && $2 != *"--record $word"* ]]; then
            cp /lab/v1.ftr "$word"
        fi
    done
    local status=0
    timeout --preserve-status "$1" bash -c "exec $2" >/dev/null || status=$?
    echo "$status $2" >>/out/statuses.txt
}
"#;

/// The lines of the page's shell blocks that run a tracer, without `sudo` or the program's folder.
fn commands(page: &str) -> Vec<&str> {
    let blocks = page
        .split("```sh\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    let lines = blocks.flat_map(str::lines).map(|line| {
        let line = line
            .trim_start_matches("sudo ")
            .trim_start_matches("~/.cargo/bin/");
        line.split(" #")
            .next()
            .unwrap_or(line)
            .trim_end()
            .trim_end_matches(" &")
    });
    lines
        .filter(|line| {
            TRACERS
                .iter()
                .any(|tracer| line.split(' ').next() == Some(tracer))
        })
        .collect()
}

#[test]
fn every_tracing_command_works() {
    let mut guest = Guest::new("docs", Kernel::V6_12);
    for entry in std::fs::read_dir(workspace().join("tests/recordings")).unwrap() {
        let path = entry.unwrap().path();
        guest = guest.file(&path.file_name().unwrap().to_string_lossy(), &path);
    }
    let (mut script, mut count) = (PRELUDE.to_owned(), 0);
    for (_, page) in pages() {
        script += "cd \"$(mktemp -d)\"; mkdir tests; ln -s /lab tests/recordings\n";
        for command in commands(&page) {
            let seconds = if command.starts_with("frametrace agent") {
                4
            } else {
                60
            };
            writeln!(script, "run {seconds} '{}'", command.replace('\'', r"'\''")).unwrap();
            count += 1;
        }
    }
    let output = guest.run(&script).unwrap();
    let statuses = output.text("statuses.txt").unwrap();
    assert!(
        count >= 10 && statuses.lines().count() == count,
        "{statuses}"
    );
    for line in statuses.lines() {
        let over_budget = line.starts_with("3 ") && line.contains("--budget");
        assert!(
            line.starts_with("0 ") || over_budget,
            "{line}\n{}",
            output.text("console.txt").unwrap()
        );
    }
}
