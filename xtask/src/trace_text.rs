//! The ftrace text on which the benchmark times the reader.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

const PERIOD_US: u64 = 6944;
const JOBS_PER_FRAME: u64 = 4;
const SWITCHES_PER_JOB: u64 = 20;

/// Which events a trace holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    /// Every line is a vblank, a flip, a job or a fence: the most work for each byte.
    GraphicsOnly,
    /// Three lines in four are `sched_switch`, as in a trace that was made for a timeline viewer.
    WithScheduler,
}

/// Writes a game at 144 Hz, in trace-cmd's layout, until the file has at least `bytes`.
pub fn write(path: &Path, mix: Mix, bytes: u64) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let (mut written, mut frame) = (0, 0);
    while written < bytes {
        frame += 1;
        let text = frame_text(frame, mix);
        file.write_all(text.as_bytes())?;
        written += text.len() as u64;
    }
    file.flush()
}

fn frame_text(frame: u64, mix: Mix) -> String {
    let mut time_us = 1_000_000_000 + frame * PERIOD_US;
    let own_ns = time_us * 1000;
    let mut text = String::new();
    let mut line = |task: &str, cpu: u32, event: &str, fields: &str| {
        time_us += 30;
        let (seconds, fraction) = (time_us / 1_000_000, time_us % 1_000_000);
        text +=
            &format!("{task:>22} [{cpu:03}] d.h1. {seconds}.{fraction:06}: {event:<21} {fields}\n");
    };
    let flip = format!("file=0xffff888005e86800, crtc=0, seq={frame}");
    line("<idle>-0", 0, "drm_vblank_event_delivered:", &flip);
    let vblank = format!("crtc=0, seq={frame}, time={own_ns}, high-prec=true");
    line("<idle>-0", 0, "drm_vblank_event:", &vblank);
    for seqno in frame * JOBS_PER_FRAME..(frame + 1) * JOBS_PER_FRAME {
        let job = format!(
            "dev=0000:03:00.0, fence=41:{seqno}, ring=gfx, job count:0, hw job count:0, client_id:5"
        );
        let fence = |driver, context| {
            format!("driver={driver} timeline=gfx context={context} seqno={seqno}")
        };
        line("game-4121", 1, "drm_sched_job_queue:", &job);
        line("kworker/u8:1-28", 2, "drm_sched_job_run:", &job);
        line(
            "kworker/u8:1-28",
            2,
            "dma_fence_signaled:",
            &fence("drm_sched", 40),
        );
        if mix == Mix::WithScheduler {
            for _ in 0..SWITCHES_PER_JOB {
                let switch = "AudioThread:4133 [120] S ==> swapper/3:0 [120]";
                line("AudioThread-4133", 3, "sched_switch:", switch);
            }
        }
        line("<idle>-0", 0, "dma_fence_signaled:", &fence("amdgpu", 0));
        line(
            "<idle>-0",
            0,
            "drm_sched_job_done:",
            &format!("fence=41:{seqno} signaled"),
        );
        line(
            "<idle>-0",
            0,
            "dma_fence_signaled:",
            &fence("drm_sched", 41),
        );
    }
    text
}
