//! How long the HTML page of a long trace takes to open, in headless Chromium on this machine.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Bound::AtMost;
use super::{Row, rounded};
use crate::host;

const TRIES: u32 = 3;

pub fn measure(frametrace: &Path) -> Result<Row> {
    crate::test::install_tools()?;
    // This test leaves the trace, and the packages that drive the browser, in the scratch folder.
    let test = ["--test", "page", "its_opening_can_be_timed"];
    host::run(host::cargo().args(["test", "--workspace"]).args(test))?;
    let scratch = host::target_dir().join("tmp");
    let page = scratch.join("pages/bench.html");
    let mut report = Command::new(frametrace);
    report.arg("report").arg(scratch.join("pages/long.ftr"));
    host::run(report.args(["--format=html", "--force", "-o"]).arg(&page))?;

    let mut node = Command::new("node");
    node.arg(host::workspace().join("frametrace-user/tests/page/time_opening.cjs"));
    node.arg(&page);
    node.env("NODE_PATH", scratch.join("node/node_modules"));
    let mut seconds = f64::INFINITY;
    for _ in 0..TRIES {
        seconds = seconds.min(host::output(&mut node)?.trim().parse()?);
    }
    let megabytes = rounded(page.metadata()?.len() as f64 / 1e6);
    Ok(Row {
        name: "Opening the page",
        value: seconds,
        unit: "s",
        target: AtMost(3.0),
        detail: format!("10 minutes, two displays, 500 hitches: {megabytes} MB"),
    })
}
