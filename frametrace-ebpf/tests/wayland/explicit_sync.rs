//! Timeline points, feedback that is only a forecast, and fences that are not work.

use frametrace_ebpf::sync::{FenceKind, Forecast, pack};

use super::*;

const MANAGER: u32 = 30;
const OTHER_SURFACE: u32 = 15;

fn set_acquire_point(object: u32, timeline: u32, point: u32) -> Vec<u8> {
    message(object, 1, &[timeline, 0, point])
}

fn points(trace: &Trace) -> Vec<Option<(u32, u32)>> {
    let points = trace.socket.points.iter();
    points
        .map(|it| (it.point != 0).then_some((it.timeline, it.point)))
        .collect()
}

#[test]
fn in_mid_stream_a_point_belongs_to_the_next_buffer() {
    let mut trace = Trace::new();
    trace.requests(&[
        set_acquire_point(31, 40, 7),
        message(31, 2, &[41, 0, 7]),
        message(OTHER_SURFACE, 6, &[]),
        frame(),
        frame(),
    ]);
    assert_eq!(points(&trace), [None, Some((40, 7)), None]);
}

#[test]
fn points_keep_to_their_surfaces_where_those_are_known() {
    let mut trace = Trace::new();
    trace.requests(&[
        message(MANAGER, 1, &[31, SURFACE]),
        message(MANAGER, 1, &[32, OTHER_SURFACE]),
        message(MANAGER, 2, &[40]),
        set_acquire_point(31, 40, 7),
        set_acquire_point(32, 41, 9),
        bare_frame(20),
        bare_frame(OTHER_SURFACE),
        bare_frame(SURFACE),
    ]);
    assert_eq!(points(&trace), [None, Some((41, 9)), Some((40, 7))]);
    assert_eq!(trace.socket.imports, [(MANAGER, 40)]);
}

#[test]
fn feedback_is_a_forecast_if_no_completion_lies_behind_it() {
    const GAMESCOPE: u32 = 0xb;
    for (seconds, flags, is_forecast) in [
        (NOW_SECONDS + 1, GAMESCOPE, true),
        (NOW_SECONDS - 1, GAMESCOPE, true),
        (NOW_SECONDS + 1, 0, true),
        (NOW_SECONDS - 1, 0, false),
        (NOW_SECONDS + 1, 0xf, false),
    ] {
        let mut trace = Trace::new();
        let presented = message(FEEDBACK, 1, &[0, seconds, 0, 0, 0, 0, flags]);
        trace.requests(&[frame()]).events(&[presented]);
        assert_eq!(trace.records::<Forecast>().len(), usize::from(is_forecast));
        assert_eq!(trace.socket.records.len(), 1);
    }
}

#[test]
fn a_drivers_bookkeeping_is_told_from_work_by_name() {
    use FenceKind::{Array, Auxiliary, Chain, Work};
    for (family, kind) in [
        ("drm_sched_fence", Work),
        ("i915_fence", Work),
        ("amdgpu_fence", Work),
        ("dma_fence_array", Array),
        ("dma_fence_chain", Chain),
        ("dma_fence_stub", Auxiliary),
        ("drm_crtc_fence", Auxiliary),
        ("xe_hw_fence", Auxiliary),
        ("xe_inval_fence", Auxiliary),
        ("invalidation_fence", Auxiliary),
        ("preempt_fence", Auxiliary),
        ("amdgpu_tlb_fence", Auxiliary),
        ("amdgpu_eviction_fence", Auxiliary),
    ] {
        let symbol = pack(format!("{family}_get_driver_name").as_bytes());
        assert_eq!(FenceKind::of_symbol(symbol), kind, "{family}");
    }
}
