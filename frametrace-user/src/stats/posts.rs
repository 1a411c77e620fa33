//! Follows an app's frames from post to post, shown or not, as an overlay inside the app would.

use crate::bounded::BoundedMap;
use crate::model::{Frame, FrameKind, Role};

/// Past this many surfaces and displays, the one that has been quiet for longest starts afresh.
const MOST_CHAINS: usize = 16;

#[derive(Debug, Default)]
struct Chain {
    post_ns: Option<u64>,
    /// From the post of the last shown frame to the next, which was dropped. Whether that was an
    /// idle gap is for the next shown frame to say.
    first_gap_ns: Option<u64>,
    follows_drop: bool,
    shown_start_ns: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Posts {
    /// By the process, and its surface or display.
    chains: BoundedMap<(u64, u64), Chain, MOST_CHAINS>,
}

impl Posts {
    /// Gives `rendered` each frame time outside idle gaps. Returns the frame's animation error,
    /// without its sign.
    pub fn add(&mut self, frame: &Frame, mut rendered: impl FnMut(u64)) -> Option<u64> {
        let is_apps = frame.kind == FrameKind::Surface || frame.role == Role::App;
        let post_ns = frame.post_ns.filter(|_| is_apps && !frame.cursor_only)?;
        let surface = frame.surface.unwrap_or(frame.display.id.into());
        let chain = self
            .chains
            .get_or_default((frame.process.as_ref()?.key, surface));
        let previous_post_ns = chain.post_ns.replace(post_ns);
        let gap_ns = previous_post_ns.and_then(|ns| post_ns.checked_sub(ns));
        match std::mem::replace(&mut chain.follows_drop, frame.is_dropped()) {
            true => gap_ns.into_iter().for_each(&mut rendered),
            false => chain.first_gap_ns = gap_ns,
        }
        frame.present_ns?;
        let start_ns = frame.cpu_start_ns(previous_post_ns);
        let earlier_start_ns = std::mem::replace(&mut chain.shown_start_ns, start_ns);
        let interval_ns = frame.interval_ns;
        // After an idle gap, it is not known when a frame was begun.
        chain.shown_start_ns.take_if(|_| interval_ns.is_none());
        let first_gap_ns = chain.first_gap_ns.filter(|_| interval_ns.is_some());
        first_gap_ns.into_iter().for_each(rendered);
        Some(
            start_ns?
                .checked_sub(earlier_start_ns?)?
                .abs_diff(interval_ns?),
        )
    }
}
