//! What the agent itself costs.

use rustix::time::{ClockId, clock_gettime};

use super::Series;

pub fn describe_usage(series: &mut Series) {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    series.seconds_counter(
        "agent_cpu_seconds",
        "CPU time of the agent, not counting its probes.",
        cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
    );
    if let Some(bytes) = resident_bytes() {
        let help = "Resident memory of the agent, with the ring buffer counted twice.";
        series.gauge("agent_resident_memory_bytes", help, bytes);
    }
}

fn resident_bytes() -> Option<f64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: f64 = statm.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as f64)
}
