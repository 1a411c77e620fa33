//! `cargo xtask demo`: frametrace, live, under a real compositor.

use anyhow::Result;

use crate::lab::{Guest, Kernel, Output};

const SCRIPT: &str = r#"
start_weston
protect_kernel_workers
make_real_time "$COMPOSITOR_PID"
chrt --fifo 10 client --name smooth-app --no-feedback frames=100000 &
frametrace capture --record demo.ftr --output report.txt -- \
    client --name stuttering-app --no-feedback frames=60 faults=6:spin,sleep,starve frames=60
frametrace report demo.ftr --format json |
    jq -r 'first(.root_causes[] | select(.kind == "cpu")) | .function // "not found"' >function.txt
"#;

/// Leaves `demo.ftr`, its live report in `report.txt`, and the busiest root cause in `function.txt`.
pub fn trace() -> Result<Output> {
    Guest::new("demo", Kernel::Newest).run(SCRIPT)
}

pub fn run() -> Result<()> {
    eprintln!("Booting Linux in QEMU, where one of two apps will stall six times");
    let output = trace()?;
    print!("\n{}", output.text("report.txt")?);
    let recording = output.path("demo.ftr");
    eprintln!("\nTo explore the recording, with no root:");
    eprintln!(
        "  cargo run --bin frametrace -- report {} --format html --output demo.html",
        recording.display()
    );
    print!("\nThe guilty function: {}", output.text("function.txt")?);
    Ok(())
}
