//! Windows of an X server that drives the display itself.
//!
//! It flips for a full-screen window or a compositing manager. Otherwise it copies into the buffer
//! that is being scanned out, and a vblank stands for the flip.

use frametrace_ebpf::x11::CONNECTION_FLAG;

use super::{X11, key, read_by, take};
use crate::engine::facts::clients::Clients;
use crate::engine::facts::compositors::is_known_by_name;
use crate::engine::facts::processes::Processes;
use crate::engine::facts::records::{KmsCommit, Presentation, ServerLeg, SurfaceFrame, Work};
use crate::engine::facts::surface::{Answer, Waiting};
use crate::engine::tuning::{MOVED_NS, NEAREST_VSYNC, QUEUE_DEPTH, SAME_FLIP_NS, SETTLE_NS};
use crate::event::Task;
use crate::model::Link;

/// Past this many unsettled vblanks, further ones show nothing.
const MAX_REFRESHES: usize = 1024;

impl X11 {
    /// The X server that holds a post which is yet to be shown, unless it is one without a display
    /// of its own, such as Xwayland or Xvfb.
    pub fn busy_xorg(clients: &Clients, processes: &mut Processes) -> Option<Task> {
        let connections = clients.connections.range(CONNECTION_FLAG..);
        let server = connections
            .filter(|(_, it)| it.surfaces.values().any(|it| !it.waiting.is_empty()))
            .filter_map(|(_, connection)| processes.get(connection.compositor_pid?))
            .find(|server| is_known_by_name(&server.name))?;
        Some(Task {
            pid: server.pid,
            ..Task::default()
        })
    }

    pub fn add_refresh(&mut self, refresh: Presentation) {
        if self.refreshes.len() < MAX_REFRESHES {
            self.refreshes.push_back(refresh);
        }
    }

    /// The oldest settled vblank that showed something new with no flip.
    pub fn next_refresh(
        &mut self,
        now_ns: i64,
        unsettled_flip_ns: Option<i64>,
        clients: &mut Clients,
    ) -> Option<Presentation> {
        // A flip that follows closely is settled first.
        let settled_ns = unsettled_flip_ns.unwrap_or(now_ns).min(now_ns) - SETTLE_NS;
        let is_settled = |refresh: &mut Presentation| refresh.completed_ns < settled_ns;
        while let Some(mut refresh) = self.refreshes.pop_front_if(is_settled) {
            clients.forget_lost(refresh.completed_ns);
            refresh.surfaces = link(&refresh, refresh.commit.as_deref()?, clients);
            if !refresh.surfaces.is_empty() {
                return Some(refresh);
            }
        }
        None
    }
}

/// What is copied just before a flip is shown by that flip, as under a compositing manager.
pub fn is_superseded(refresh: &Presentation, flip: &Presentation) -> bool {
    refresh.display.id == flip.display.id && refresh.completed_ns <= flip.completed_ns
}

/// The frames of the committer's windows that `flip` showed.
pub fn link(flip: &Presentation, commit: &KmsCommit, clients: &mut Clients) -> Vec<SurfaceFrame> {
    let server_pid = commit.work.process.as_ref().map(|process| process.pid);
    let connections = clients.connections.range_mut(CONNECTION_FLAG..);
    let mut frames = Vec::new();
    for (&id, connection) in connections.filter(|(_, it)| it.compositor_pid == server_pid) {
        for (&window_id, window) in &mut connection.surfaces {
            let mut read = window.waiting.range(..read_by(window, commit.composed_ns));
            let Some(position) = read.rposition(|it| is_in_picture(it, flip, commit)) else {
                continue;
            };
            let (link, direct_scanout) = match window.waiting[position].answer {
                Answer::Presented {
                    present_ns,
                    zero_copy,
                } if (present_ns - flip.present_ns).abs() <= SAME_FLIP_NS => {
                    window.place_on(flip.display.id);
                    (Link::Reported, zero_copy)
                }
                _ if window.display().is_some_and(|id| id != flip.display.id)
                    && window.waiting[0].post.work.post_ns > commit.composed_ns - MOVED_NS =>
                {
                    continue;
                }
                _ => {
                    window.vote_for(flip.display.id);
                    (Link::Inferred, false)
                }
            };
            // The server copied these before an earlier vblank, of which the kernel told nothing.
            let earlier_ns = commit.composed_ns - QUEUE_DEPTH.ns(flip.period_ns().unwrap_or(0));
            let mut unseen = window
                .waiting
                .range(..read_by(window, earlier_ns).min(position));
            if let Some(last) = unseen.rfind(|it| it.answer == Answer::NotAsked) {
                window.untraced_until_ns = last.post.work.post_ns;
            }
            frames.extend(take(window, position, |shown| SurfaceFrame {
                surface: key(id, window_id),
                shown,
                dropped: Vec::new(),
                link,
                resumes: false,
                was_hidden: false,
                is_partial: false,
                late_acquire: false,
                direct_scanout,
                carrier: None,
            }));
        }
    }
    for frame in &mut frames {
        let offer = frame.dropped.first_mut().unwrap_or(&mut frame.shown);
        let read_ns = offer.read_ns.unwrap_or(commit.composed_ns);
        // It is the compositor too, so its leg ends as it reads.
        offer.server = Some(Box::new(ServerLeg {
            work: Work {
                post_ns: read_ns,
                ..commit.work.clone()
            },
            read_ns,
            called_ns: None,
        }));
    }
    frames
}

/// For a post that the server had read when it composed.
fn is_in_picture(waiting: &Waiting, flip: &Presentation, commit: &KmsCommit) -> bool {
    match waiting.answer {
        Answer::Discarded => false,
        Answer::Presented {
            present_ns,
            zero_copy: true,
        } => present_ns <= flip.present_ns + SAME_FLIP_NS,
        _ if !waiting.post.wants_callback => true,
        // A copy bears the time of the vblank that it was meant for, however late it was made.
        Answer::Presented { present_ns, .. } => {
            let made_by_ns = flip.present_ns + NEAREST_VSYNC.ns(flip.period_ns().unwrap_or(0));
            present_ns <= commit.composed_ns + SAME_FLIP_NS
                && waiting.callback_ns <= Some(made_by_ns)
        }
        Answer::NotAsked | Answer::Awaited { .. } | Answer::Forecast { .. } => false,
    }
}
