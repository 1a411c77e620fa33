//! The figures that players compare, in words.

use crate::model::{Bottleneck, PresentMode};
use crate::stats::report::{ProcessReport, Throughput};

/// Fewer frames are not worth a row.
const LEAST_FRAMES: u64 = 30;

pub(super) const HEADINGS: [&str; 7] = [
    "RENDERED FPS",
    "SHOWN FPS",
    "1% LOW",
    "0.1% LOW",
    "ANIM ERROR MS",
    "MODE",
    "LIMIT",
];
pub(super) const LOWS_DEFINITION: &str =
    "a low is the mean rate of the slowest 1% or 0.1% of rendered frames";

pub(crate) fn mode_name(mode: PresentMode) -> &'static str {
    match mode {
        PresentMode::Fifo => "FIFO",
        _ => mode.name(),
    }
}

pub(crate) fn bottleneck_name(bottleneck: Bottleneck) -> &'static str {
    match bottleneck {
        Bottleneck::Cpu => "CPU",
        Bottleneck::Gpu => "GPU",
        _ => bottleneck.name(),
    }
}

/// Direct scan-out goes with any mode.
fn mode(process: &ProcessReport, throughput: &Throughput) -> Option<String> {
    let share = process.figures.direct_scanout_percent;
    let scanout = share.filter(|&it| it > 50.0).map(|_| "direct scan-out");
    let parts = [throughput.present_mode.map(mode_name), scanout];
    let parts: Vec<&str> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

pub(super) fn cells(process: &ProcessReport, it: &Throughput) -> Option<Vec<Option<String>>> {
    it.rendered_frame_time_ms
        .filter(|times| times.count >= LEAST_FRAMES)?;
    let figures = [
        it.rendered_fps,
        process.figures.fps,
        it.low_1_percent_fps,
        it.low_0_1_percent_fps,
        it.animation_error_ms.map(|errors| errors.mean),
    ];
    let figures = figures.map(|figure| figure.map(|figure| format!("{figure:.1}")));
    let limit = it.limited_by.map(|it| bottleneck_name(it).to_owned());
    Some([&figures[..], &[mode(process, it), limit]].concat())
}
