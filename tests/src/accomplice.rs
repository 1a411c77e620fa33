//! Someone else who makes a workload late: by hogging the CPU or the GPU, holding a fence or
//! being slow to reply.

use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use crate::clock::{now_ns, spin_until, time_until};
use crate::device::Device;

/// What an accomplice does until the time that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Job {
    /// Spin at the lowest real-time priority
    Hog,
    /// Keep a write fence on a buffer
    FenceHolder,
    /// Occupy labgpu's ring
    GpuHog,
    /// Spin before replying
    Service,
}

impl Job {
    pub fn name(self) -> &'static str {
        match self {
            Job::Hog => "hog",
            Job::FenceHolder => "fence-holder",
            Job::GpuHog => "gpu-hog",
            Job::Service => "service",
        }
    }
}

pub struct Accomplice {
    socket: UnixStream,
    /// `None` for a thread of this process.
    child: Option<Child>,
}

impl Accomplice {
    pub fn spawn(job: Job) -> Result<Accomplice> {
        let (socket, theirs) = UnixStream::pair()?;
        let child = Command::new("accomplice")
            .arg(job.name())
            .stdin(OwnedFd::from(theirs))
            .spawn()?;
        let child = Some(child);
        Accomplice { socket, child }.when_ready()
    }

    /// A fence holder within this process, which stands for the process's own GPU work.
    pub fn thread() -> Result<Accomplice> {
        let (socket, theirs) = UnixStream::pair()?;
        std::thread::spawn(|| serve(Job::FenceHolder, theirs).expect("the fence thread failed"));
        let child = None;
        Accomplice { socket, child }.when_ready()
    }

    fn when_ready(mut self) -> Result<Accomplice> {
        self.await_reply()?;
        Ok(self)
    }

    fn await_reply(&mut self) -> Result<()> {
        let reply = self.socket.read_exact(&mut [0]);
        reply.context("the accomplice died")
    }

    pub fn pid(&self) -> u32 {
        self.child.as_ref().map_or(std::process::id(), Child::id)
    }

    /// Returns once the job has begun, which for a CPU hog or a service means once it is over.
    pub fn work_until(&mut self, end_ns: u64, buffer: Option<BorrowedFd>) -> Result<()> {
        let request = end_ns.to_ne_bytes();
        send_with_fd(self.socket.as_fd(), &request, buffer)?;
        self.await_reply()
    }
}

/// Writes all of `bytes`, with a descriptor if one is given.
pub fn send_with_fd(socket: BorrowedFd, bytes: &[u8], fd: Option<BorrowedFd>) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if fd.is_some() {
        control.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
    }
    let sent = sendmsg(
        socket,
        &[IoSlice::new(bytes)],
        &mut control,
        SendFlags::NOSIGNAL,
    )?;
    ensure!(sent == bytes.len(), "a write was cut short");
    Ok(())
}

/// The accomplice's side. It ends when its workload does.
pub fn serve(job: Job, mut socket: UnixStream) -> Result<()> {
    match job {
        Job::Hog => {
            become_real_time()?;
            socket.write_all(&[0])?;
            while let Some((end_ns, _)) = receive(&socket)? {
                // Replying first leaves the workload runnable for the whole of the spin.
                socket.write_all(&[0])?;
                spin_until(end_ns);
            }
            Ok(())
        }
        Job::GpuHog => {
            let gpu = Device::render_node("labgpu")?;
            socket.write_all(&[0])?;
            while let Some((end_ns, _)) = receive(&socket)? {
                gpu.submit_job(end_ns.saturating_sub(now_ns()), None)?;
                socket.write_all(&[0])?;
            }
            Ok(())
        }
        Job::Service => {
            socket.write_all(&[0])?;
            while let Some((end_ns, _)) = receive(&socket)? {
                spin_until(end_ns);
                socket.write_all(&[0])?;
            }
            Ok(())
        }
        Job::FenceHolder => hold_fences(socket),
    }
}

fn hold_fences(mut socket: UnixStream) -> Result<()> {
    let vgem = Device::render_node("vgem")?;
    let mut held: Vec<(u64, u32)> = Vec::new();
    socket.write_all(&[0])?;
    loop {
        let next_end = held.last().map(|&(end_ns, _)| time_until(end_ns));
        let timeout = next_end.map(TryInto::try_into).transpose()?;
        if poll(&mut [PollFd::new(&socket, PollFlags::IN)], timeout.as_ref()) == Ok(1) {
            let Some((end_ns, buffer)) = receive(&socket)? else {
                return Ok(());
            };
            let buffer = buffer.context("a fence needs a buffer")?;
            held.push((end_ns, vgem.attach_fence(buffer.as_fd())?));
            held.sort_by(|first, second| second.cmp(first));
            socket.write_all(&[0])?;
        }
        while let Some((_, fence)) = held.pop_if(|(end_ns, _)| *end_ns <= now_ns()) {
            vgem.signal_fence(fence)?;
        }
    }
}

fn receive(socket: &UnixStream) -> Result<Option<(u64, Option<OwnedFd>)>> {
    let mut bytes = [0; 8];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let parts = &mut [IoSliceMut::new(&mut bytes)];
    if recvmsg(socket, parts, &mut control, RecvFlags::empty())?.bytes == 0 {
        return Ok(None);
    }
    let fd = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    Ok(Some((u64::from_ne_bytes(bytes), fd)))
}

/// Takes the lowest real-time priority, which is above every ordinary task.
pub fn become_real_time() -> Result<()> {
    let pid = std::process::id().to_string();
    let status = Command::new("chrt")
        .args(["-f", "-p", "1", &pid])
        .status()?;
    ensure!(status.success(), "a hog must run as root");
    Ok(())
}

/// Sets the name under which the kernel, and so a report, knows this process.
pub fn set_process_name(name: &str) -> Result<()> {
    Ok(rustix::thread::set_name(&std::ffi::CString::new(name)?)?)
}
