//! Vblanks, and the completion of commits.
//!
//! Both happen in interrupts, where a kprobe can be skipped, so these are tracepoints. They are
//! told only a pipe, and find the device by what has just been written to its structures.

use aya_ebpf::macros::{kprobe, raw_tracepoint};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use frametrace_ebpf::apart;
use frametrace_ebpf::drivers::CommitWorker;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{Delivery, Flip, Vblank, commit_flag};
use zerocopy::FromBytes;

use crate::displays::{self, Display, Pending};
use crate::kernel::{Address, argument, follow, now_ns, offset, read};
use crate::ring;

/// `struct drm_event_vblank`, which is part of the kernel's fixed interface.
#[repr(C)]
#[derive(FromBytes)]
struct Payload {
    /// 0 if the kernel made the event for itself; it is then never filled in.
    kind: u32,
    _length: u32,
    _user_data: u64,
    seconds: u32,
    microseconds: u32,
}

#[inline(always)]
fn send_vblank(context: &RawTracePointContext, display: u32) {
    let vblank = Vblank {
        vblank_ns: context.arg(2),
        sequence: context.arg(1),
        high_precision: context.arg::<u8>(3).into(),
    };
    ring::send(now_ns(), display, vblank);
}

/// For kernels without BTF.
#[raw_tracepoint]
fn plain_vblank(context: RawTracePointContext) -> u32 {
    send_vblank(&context, context.arg::<u8>(0).into());
    0
}

/// For kernels without BTF.
#[raw_tracepoint]
fn plain_delivery(context: RawTracePointContext) -> u32 {
    ring::send(
        now_ns(),
        context.arg::<u8>(1).into(),
        Delivery {
            sequence: context.arg(2),
        },
    );
    0
}

#[raw_tracepoint]
fn vblank(context: RawTracePointContext) -> u32 {
    let (pipe, vblank_ns): (u32, u64) = (context.arg(0), context.arg(2));
    let display = displays::find(|display| {
        display.pipe == pipe
            && display.vblank != 0
            && read::<u64>(display.vblank, Field::VblankTime) == vblank_ns
    });
    if let Some(display) = display {
        send_vblank(&context, display.id);
    }
    0
}

#[raw_tracepoint]
fn delivery(context: RawTracePointContext) -> u32 {
    let (file, pipe, sequence): (Address, u32, u32) =
        (context.arg(0), context.arg(1), context.arg(2));
    let completed =
        displays::find(|display| display.pipe == pipe && complete(display, file, sequence));
    match completed {
        Some(display) if display.is_tickless != 0 && display.vblank != 0 => {
            display.give_up_on_vblank(now_ns());
        }
        None if file != 0 => _ = deliver_wait(file, pipe, sequence),
        _ => {}
    }
    0
}

apart!(
    /// Completes the display's oldest commit, if the event being delivered is its own.
    fn complete(display: &mut Display, file: Address, sequence: u32) -> bool {
        // Before its first vblank, a display's events have neither a number nor a time.
        let is_blank = sequence == 0
            && (display.is_tickless != 0 || (display.vblank != 0 && display.has_never_ticked()));
        let is_active = display.is_active();
        let [first, second] = &mut display.pending;
        let is_second_older =
            first.event == 0 || (second.event != 0 && second.commit < first.commit);
        let pending = if is_second_older { second } else { first };
        if pending.event == 0 || pending.file != file {
            return false;
        }
        let payload: Payload = read(pending.event, Field::EventPayload);
        let is_latest_vblank =
            display.vblank != 0 && read::<u32>(display.vblank, Field::VblankCount) == sequence;
        let is_own = if payload.kind == 0 {
            is_latest_vblank || (display.vblank == 0 && sequence == 0)
        } else {
            // A plain wait by the same process leaves it empty. The time may be 0 too, if unknown.
            payload.seconds | payload.microseconds != 0 || has_sequence(pending, sequence)
        };
        if is_blank {
            // A modeset may complete before it has started the vblank.
            display.is_tickless |=
                u64::from(is_active && pending.flags & commit_flag::MODESET == 0);
        } else if !is_own {
            return false;
        }
        let now_ns = now_ns();
        let event_ns =
            (u64::from(payload.seconds) * 1_000_000 + u64::from(payload.microseconds)) * 1000;
        let is_untimed = display.vblank == 0 && event_ns == 0;
        let present_ns = if is_untimed || pending.flags & commit_flag::TEARING != 0 {
            // A tearing flip's event carries the time of the vblank before it.
            now_ns
        } else if is_latest_vblank {
            read(display.vblank, Field::VblankTime)
        } else {
            event_ns
        };
        send_flip(display.id, pending, sequence, present_ns, now_ns);
        true
    }
);

#[inline(always)]
fn has_sequence(pending: &Pending, sequence: u32) -> bool {
    let after_time = pending.event + size_of::<Payload>() as u64;
    sequence != 0 && read::<u32>(after_time, Field::EventPayload) == sequence
}

apart!(
    fn send_flip(display: u32, pending: &mut Pending, sequence: u32, present_ns: u64, now_ns: u64) {
        pending.event = 0;
        if now_ns > pending.slow_from_ns && pending.worker_tid != 0 {
            let (commit, tid) = (pending.commit, pending.worker_tid);
            // An instant earlier, so that it is sorted before the flip.
            ring::send(now_ns - 1, display, CommitWorker { commit, tid });
        }
        let flip = Flip {
            commit: pending.commit,
            sequence: sequence.into(),
            present_ns,
            fences_ready_ns: pending.fences_ready_ns,
            programmed_ns: pending.programmed_ns,
        };
        ring::send(now_ns, display, flip);
    }

    /// A process waited for a vblank, perhaps on a display to which nothing has been committed.
    fn deliver_wait(file: Address, pipe: u32, sequence: u32) -> Option<()> {
        let device = follow(follow(file, Field::FileMinor), Field::MinorDevice);
        let crtc = displays::crtc_with(device, offset(Field::CrtcIndex), pipe);
        let display = displays::of_crtc(Some(crtc).filter(|crtc| *crtc != 0)?)?;
        let now_ns = now_ns();
        if display.described == 0 {
            display.describe(follow(display.crtc, Field::CrtcState), now_ns);
        }
        ring::send(now_ns, display.id, Delivery { sequence });
        Some(())
    }
);

/// amdgpu and NVIDIA send some events with neither a time nor a vblank number.
#[kprobe]
fn untimed_delivery(context: ProbeContext) -> u32 {
    let event = argument(&context, 1);
    displays::for_each_pending(move |display, pending| {
        if pending.event == event {
            send_flip(display, pending, 0, 0, now_ns());
        }
    });
    0
}
