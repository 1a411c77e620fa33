//! Reads the fields of graphics tracepoints, under their old and new names, formatted or raw.

use super::layout::leading_number;

/// A fence's context and sequence number, cut to the 32 bits that most tracepoints print.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FenceName {
    pub context: u32,
    pub seqno: u32,
}

/// How a tracepoint identifies a job: by its finished fence, or by that fence's (hashed) address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobName {
    Fence(FenceName),
    Address(u64),
}

/// Who is to get a vblank event: a file's address or, in old kernels, a pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipient {
    File(u64),
    Pid(u32),
}

/// A numbered vblank of one CRTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refresh {
    pub pipe: u32,
    pub sequence: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DisplayPoint {
    Vblank {
        refresh: Refresh,
        /// On CLOCK_MONOTONIC, which is not the trace's clock.
        own_time_ns: Option<u64>,
        high_precision: bool,
    },
    WaitQueued(Refresh, Recipient),
    Delivered(Refresh, Recipient),
    /// A driver's own tracepoint, which does not number the vblank as the DRM core does.
    FlipComplete {
        pipe: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FenceLine<'a> {
    pub name: FenceName,
    pub driver: &'a [u8],
    pub timeline: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ring<'a> {
    /// Empty if the tracepoint does not say.
    pub device: &'a [u8],
    pub name: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GpuPoint<'a> {
    FenceCreated(FenceLine<'a>),
    FenceSignalled(FenceLine<'a>),
    /// Work went to a driver that has its own scheduler.
    RequestQueued(FenceName),
    JobQueued(JobName, Ring<'a>),
    JobRun(JobName, Ring<'a>),
    JobDone(JobName),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tracepoint<'a> {
    Display(DisplayPoint),
    Gpu(GpuPoint<'a>),
    /// `perf script --show-lost-events`.
    Lost {
        count: u64,
    },
    Other,
}

/// `None` if the event is a known one but its fields cannot be read.
pub fn parse<'a>(event: &[u8], text: &'a [u8]) -> Option<Tracepoint<'a>> {
    use Tracepoint::{Display, Gpu};
    let fields = || Fields::parse(text);
    let job = |point: fn(JobName, Ring<'a>) -> GpuPoint<'a>| {
        let fields = fields();
        Some(Gpu(point(fields.job()?, fields.ring())))
    };
    let vblank_event = |point: fn(Refresh, Recipient) -> DisplayPoint| {
        let fields = fields();
        Some(Display(point(fields.refresh()?, fields.recipient())))
    };
    match event {
        b"drm_vblank_event" => {
            let fields = fields();
            Some(Display(DisplayPoint::Vblank {
                refresh: fields.refresh()?,
                own_time_ns: number(fields.time).filter(|&time_ns| time_ns > 0),
                high_precision: matches!(fields.high_precision, b"true" | b"1"),
            }))
        }
        b"drm_vblank_event_queued" => vblank_event(DisplayPoint::WaitQueued),
        b"drm_vblank_event_delivered" => vblank_event(DisplayPoint::Delivered),
        b"i915_flip_complete" => {
            let pipe = pipe(fields().plane)?;
            Some(Display(DisplayPoint::FlipComplete { pipe }))
        }
        b"dma_fence_init" | b"fence_init" | b"dma_fence_emit" | b"fence_emit" => {
            Some(Gpu(GpuPoint::FenceCreated(fields().fence_line()?)))
        }
        b"dma_fence_signaled" | b"fence_signaled" => {
            Some(Gpu(GpuPoint::FenceSignalled(fields().fence_line()?)))
        }
        b"i915_request_queue" | b"i915_request_add" => {
            Some(Gpu(GpuPoint::RequestQueued(fields().fence_name()?)))
        }
        b"amdgpu_cs_ioctl" | b"drm_sched_job" | b"drm_sched_job_queue" => job(GpuPoint::JobQueued),
        b"amdgpu_sched_run_job" | b"drm_run_job" | b"drm_sched_job_run" => job(GpuPoint::JobRun),
        b"drm_sched_process_job" | b"drm_sched_job_done" => {
            Some(Gpu(GpuPoint::JobDone(fields().job()?)))
        }
        b"PERF_RECORD_LOST" => {
            let count = text.strip_prefix(b"lost ").and_then(leading_number);
            let count = count.map_or(0, |(count, _)| count);
            Some(Tracepoint::Lost { count })
        }
        _ => Some(Tracepoint::Other),
    }
}

/// The values of interest; those that the line lacks are empty.
#[derive(Default)]
struct Fields<'a> {
    crtc: &'a [u8],
    plane: &'a [u8],
    sequence: &'a [u8],
    time: &'a [u8],
    high_precision: &'a [u8],
    file: &'a [u8],
    pid: &'a [u8],
    driver: &'a [u8],
    device: &'a [u8],
    timeline: &'a [u8],
    context: &'a [u8],
    seqno: &'a [u8],
    fence: &'a [u8],
}

impl<'a> Fields<'a> {
    fn parse(mut text: &'a [u8]) -> Self {
        let is_separator = |byte: &u8| *byte <= b' ' || *byte == b',';
        let mut fields = Self::default();
        while let Some(equals) = text.iter().position(|&byte| byte == b'=') {
            let (before, after) = (&text[..equals], &text[equals + 1..]);
            let key_start = before.iter().rposition(is_separator).map_or(0, |at| at + 1);
            let value_end = after.iter().position(is_separator).unwrap_or(after.len());
            let value;
            (value, text) = after.split_at(value_end);
            let field = match &before[key_start..] {
                b"crtc" => &mut fields.crtc,
                b"plane" => &mut fields.plane,
                b"seq" => &mut fields.sequence,
                b"time" => &mut fields.time,
                b"high-prec" | b"high_prec" => &mut fields.high_precision,
                b"file" => &mut fields.file,
                b"pid" => &mut fields.pid,
                b"driver" => &mut fields.driver,
                b"dev" => &mut fields.device,
                b"timeline" | b"ring" | b"name" => &mut fields.timeline,
                b"context" | b"ctx" | b"fence_context" => &mut fields.context,
                b"seqno" | b"fence_seqno" => &mut fields.seqno,
                b"fence" => &mut fields.fence,
                _ => continue,
            };
            *field = value;
        }
        fields
    }

    fn refresh(&self) -> Option<Refresh> {
        Some(Refresh {
            pipe: pipe(self.crtc)?,
            sequence: wrapped(self.sequence)?,
        })
    }

    fn recipient(&self) -> Recipient {
        match wrapped(self.pid) {
            Some(pid) => Recipient::Pid(pid),
            None => Recipient::File(address(self.file).unwrap_or(0)),
        }
    }

    fn fence_name(&self) -> Option<FenceName> {
        let (context, seqno) = match self.fence.iter().position(|&byte| byte == b':') {
            Some(colon) => (&self.fence[..colon], &self.fence[colon + 1..]),
            None => (self.context, self.seqno),
        };
        Some(FenceName {
            context: wrapped(context)?,
            seqno: wrapped(seqno)?,
        })
    }

    fn fence_line(&self) -> Option<FenceLine<'a>> {
        Some(FenceLine {
            name: self.fence_name()?,
            driver: self.driver,
            timeline: self.timeline,
        })
    }

    fn job(&self) -> Option<JobName> {
        let by_fence = self.fence_name().map(JobName::Fence);
        by_fence.or_else(|| address(self.fence).map(JobName::Address))
    }

    fn ring(&self) -> Ring<'a> {
        Ring {
            device: self.device,
            name: self.timeline,
        }
    }
}

/// A DRM device has at most this many CRTCs.
pub const MAX_PIPES: u32 = 32;

fn pipe(text: &[u8]) -> Option<u32> {
    let pipe = u32::try_from(number(text)?).ok()?;
    (pipe < MAX_PIPES).then_some(pipe)
}

fn number(text: &[u8]) -> Option<u64> {
    match leading_number(text)? {
        (value, []) => Some(value),
        (0, [b'x', ..]) => address(text),
        _ => None,
    }
}

/// The low 32 bits of a counter, which some kernels print as signed.
fn wrapped(text: &[u8]) -> Option<u32> {
    match text.strip_prefix(b"-") {
        Some(magnitude) => Some((number(magnitude)? as u32).wrapping_neg()),
        None => Some(number(text)? as u32),
    }
}

fn address(text: &[u8]) -> Option<u64> {
    let digits = text.strip_prefix(b"0x").unwrap_or(text);
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
