//! A verdict in Android's words, for Perfetto and TimeStats.

use frametrace_proto::perfetto::JankType;

use super::printable;
use crate::model::{Cause, Frame, FrameKind, Process, Role, Stage};

/// Why a frame was late or early, if it was.
pub(super) fn jank_type(frame: &Frame) -> Option<JankType> {
    let off_the_grid = prediction_error_ns(frame).is_some();
    let Some(blame) = &frame.blame else {
        return frame.early.then_some(match off_the_grid {
            true => JankType::PredictionError,
            false => JankType::SfScheduling,
        });
    };
    let is_gpu = matches!(blame.cause, Cause::Gpu | Cause::GpuContention);
    Some(match (blame.stage, blame.culprit_role) {
        (Stage::Display, _) if off_the_grid => JankType::PredictionError,
        (Stage::Display, _) => JankType::DisplayHal,
        (Stage::NoBuffer | Stage::AppGpu, _) => JankType::AppDeadlineMissed,
        (Stage::CompositorBusy, _) => JankType::SfCpuDeadlineMissed,
        (Stage::CompositorGpu, _) => JankType::SfGpuDeadlineMissed,
        (Stage::Unknown, _) if blame.culprit.is_none() => JankType::Unknown,
        (Stage::Unknown, Role::App) => JankType::AppDeadlineMissed,
        (Stage::Unknown, Role::Compositor) if is_gpu => JankType::SfGpuDeadlineMissed,
        (Stage::Unknown, Role::Compositor) => JankType::SfCpuDeadlineMissed,
    })
}

/// How far the present lay past a predicted vsync. `None` under variable refresh or tearing.
pub(super) fn grid_offset_ns(frame: &Frame) -> Option<u64> {
    let is_fixed = !frame.display.variable_refresh && !frame.tearing;
    let error_ns = frame.present_ns?.abs_diff(frame.expected_present_ns?);
    error_ns.checked_rem(frame.display.period_ns.filter(|_| is_fixed)?)
}

/// Android allows 2 ms at 60 Hz; the same share of the period holds at any rate.
fn prediction_error_ns(frame: &Frame) -> Option<u64> {
    let (offset_ns, period_ns) = (grid_offset_ns(frame)?, frame.display.period_ns?);
    Some(offset_ns.min(period_ns - offset_ns)).filter(|&error_ns| error_ns > period_ns / 25 * 3)
}

/// The app whose layer this frame updates. One that drives KMS itself is a layer too.
pub(super) fn layer_owner(frame: &Frame) -> Option<&Process> {
    let is_layer = frame.kind == FrameKind::Surface || frame.role == Role::App;
    frame
        .process
        .as_deref()
        .filter(|_| is_layer && !frame.cursor_only)
}

pub(super) fn layer_name(process: &Process) -> String {
    format!("{}#{}", printable(&process.name), process.pid)
}
