//! Follows an app's frames from post to post, shown or not, as an overlay inside the app would.

use crate::bounded::BoundedMap;
use crate::model::{Frame, FrameKind, Role};

/// Past this many surfaces and displays, the one that has been quiet for longest starts afresh.
const MOST_CHAINS: usize = 16;

#[derive(Debug, Default)]
struct SwapChain {
    post_ns: Option<u64>,
    /// From the post of the last shown frame to the next, which was dropped. Whether that was an
    /// idle gap is for the next shown frame to say.
    first_gap_ns: Option<u64>,
    /// When the last frame was shown, unless it was dropped.
    present_ns: Option<u64>,
    shown_start_ns: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Posts {
    /// By the process, and its surface or display.
    chains: BoundedMap<(u64, u64), SwapChain, MOST_CHAINS>,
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
        if frame.was_shut_out {
            // It may have been posted at either end of that time, which is not the app's.
            *chain = SwapChain::default();
            return None;
        }
        let previous_post_ns = chain.post_ns.replace(post_ns);
        let gap_ns = previous_post_ns.and_then(|ns| post_ns.checked_sub(ns));
        // An app that posts again before its last frame is on screen has not been idle.
        match std::mem::replace(&mut chain.present_ns, frame.present_ns) {
            Some(present_ns) if present_ns < post_ns => chain.first_gap_ns = gap_ns,
            _ => gap_ns.into_iter().for_each(&mut rendered),
        }
        frame.present_ns?;
        let start_ns = frame.cpu_start_ns(previous_post_ns);
        let earlier_start_ns = std::mem::replace(&mut chain.shown_start_ns, start_ns);
        let interval_ns = frame.interval_ns;
        // After an idle gap, it is not known when a frame was begun.
        chain.shown_start_ns.take_if(|_| interval_ns.is_none());
        let first_gap_ns = chain.first_gap_ns.take().filter(|_| interval_ns.is_some());
        first_gap_ns.into_iter().for_each(rendered);
        Some(
            start_ns?
                .checked_sub(earlier_start_ns?)?
                .abs_diff(interval_ns?),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of frames that have no interval, as the last before a rest have none.
    fn frame_times(posts_and_presents_ns: &[(u64, Option<u64>)]) -> Vec<u64> {
        let (mut posts, mut times_ns) = (Posts::default(), Vec::new());
        for &(post_ns, present_ns) in posts_and_presents_ns {
            let frame = Frame {
                kind: FrameKind::Surface,
                process: Some(Default::default()),
                post_ns: Some(post_ns),
                present_ns,
                ..Frame::default()
            };
            posts.add(&frame, |time_ns| times_ns.push(time_ns));
        }
        times_ns
    }

    #[test]
    fn a_gap_is_idle_only_if_the_frame_before_it_was_on_screen() {
        let busy = [(0, Some(10)), (3, None), (8, Some(20)), (15, Some(30))];
        assert_eq!(frame_times(&busy), [3, 5, 7]);
        let rested = [(0, Some(10)), (500, None), (504, Some(510))];
        assert_eq!(frame_times(&rested), [4]);
    }
}
