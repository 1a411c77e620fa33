//! Joins janky frames into hitches. One that lasts is a slow stretch, with punctual frames among them.

use super::{Episode, Outbox};
use crate::engine::demand::cadence::PATCH_FRAMES;
use crate::engine::facts::records::key;
use crate::engine::producer::Judged;
use crate::model::{
    Blame, Cause, Evidence, Explanation, FREEZE_NS, Frame, FrameKind, Hitch, MAX_SHARES, Share,
};

/// A hitch stays open this long after its last frame, for slower surfaces that it also held up.
const LINGER_NS: u64 = 150_000_000;
/// And this long if one of its surfaces has shown nothing since, as the next frame may be late too.
const SILENCE_NS: u64 = 2_500_000_000;
/// Past this many open hitches, the oldest is closed.
const MAX_OPEN: usize = 256;
const MAX_STRANDS_PER_HITCH: usize = 256;
/// A frame that misses over this many times as much as a slow stretch's do has a cause of its own.
const SPIKE: u64 = 3;

/// One display's or one surface's part of a hitch.
struct Strand {
    surface: Option<u64>,
    frames: u32,
    missed_vsyncs: u32,
    /// All from the first late frame to the last, and those since.
    shown_frames: u32,
    later_frames: u32,
    /// Its next late frame would carry the hitch on.
    running: bool,
}

struct OpenHitch {
    hitch: Hitch,
    strands: Vec<Strand>,
    worst_missed: u32,
}

#[derive(Default)]
pub struct Hitches {
    open: Vec<OpenHitch>,
}

impl Hitches {
    /// Takes every presented frame, in order.
    pub fn add(
        &mut self,
        frame: &Frame,
        judged: &Judged,
        explanation: Option<&Explanation>,
        outbox: &mut Outbox,
    ) {
        let late = frame
            .blame
            .as_ref()
            .zip(frame.expected_present_ns.zip(frame.present_ns));
        let home = late.and_then(|(blame, (expected_ns, _))| {
            self.open
                .iter()
                .rposition(|open| open.takes(frame, blame, expected_ns))
        });
        for (place, open) in self.open.iter_mut().enumerate() {
            if open.hitch.display.id == frame.display.id && Some(place) != home {
                open.pass(frame);
            }
        }
        let Some((blame, (expected_ns, present_ns))) = late else {
            return;
        };
        let home = home.unwrap_or_else(|| {
            if self.open.len() >= MAX_OPEN {
                outbox.push(Episode::Hitch(self.open.remove(0).hitch));
            }
            self.open.push(OpenHitch::new(
                frame,
                blame,
                expected_ns,
                present_ns,
                judged.after_idle,
            ));
            self.open.len() - 1
        });
        let open = &mut self.open[home];
        let is_worst = frame.missed_vsyncs > Some(open.worst_missed)
            || open.hitch.explanation == Explanation::default();
        // Every surface sees the same delay, so only the first one's frames add to the shares.
        let is_first = open
            .strands
            .first()
            .is_none_or(|it| it.surface == frame.surface);
        if let Some(explanation) = explanation {
            let all = &mut open.hitch.explanation;
            let mut shares = std::mem::take(&mut all.shares);
            if is_first || shares.is_empty() {
                add_shares(&mut shares, &explanation.shares);
            }
            if is_worst {
                all.clone_from(explanation);
            }
            all.shares = shares;
        }
        open.add(frame, blame, expected_ns, present_ns);
    }

    pub fn open_since_ns(&self) -> Option<u64> {
        self.open.iter().map(|open| open.hitch.start_ns).min()
    }

    /// Every frame presented before `time_ns` has been added.
    pub fn advance(&mut self, time_ns: u64, outbox: &mut Outbox) {
        let is_over = |open: &mut OpenHitch| {
            let wait_ns = if open.strands.iter().any(|strand| strand.running) {
                SILENCE_NS
            } else {
                LINGER_NS
            };
            time_ns.saturating_sub(open.hitch.end_ns) >= wait_ns
        };
        self.open
            .extract_if(.., is_over)
            .for_each(|open| outbox.push(Episode::Hitch(open.hitch)));
    }
}

fn add_shares(all: &mut Vec<Share>, more: &[Share]) {
    for share in more {
        let is_same =
            |it: &&mut Share| (it.kind, &it.link.actor) == (share.kind, &share.link.actor);
        match all.iter_mut().find(is_same) {
            Some(known) => known.duration_ns = known.duration_ns.saturating_add(share.duration_ns),
            None => all.push(share.clone()),
        }
    }
    all.sort_by_key(|share| std::cmp::Reverse(share.duration_ns));
    all.truncate(MAX_SHARES);
}

impl OpenHitch {
    fn new(
        frame: &Frame,
        blame: &Blame,
        expected_ns: u64,
        present_ns: u64,
        after_idle: bool,
    ) -> Self {
        let hitch = Hitch {
            display: frame.display.clone(),
            frame_id: frame.id,
            present_ns,
            sequence: frame.sequence,
            start_ns: expected_ns,
            end_ns: present_ns,
            frames: 0,
            shown_frames: 0,
            missed_vsyncs: 0,
            blame: blame.clone(),
            victims: Vec::new(),
            overrun_ns: None,
            longest_phase: None,
            after_idle,
            freeze: false,
            explanation: Explanation::default(),
        };
        Self {
            hitch,
            strands: Vec::new(),
            worst_missed: 0,
        }
    }

    /// Takes a frame of its display that is no part of it. A spike does not end a slow stretch, nor
    /// does a frame that its culprit only just had time for.
    fn pass(&mut self, frame: &Frame) {
        let blame = &self.hitch.blame;
        let is_overworked = frame.is_strained
            && blame.cause == Cause::Cpu
            && key(&blame.culprit) == key(&frame.process);
        let lasts = is_overworked || (frame.is_janky() && self.hitch.is_stretch());
        for strand in self
            .strands
            .iter_mut()
            .filter(|it| it.surface == frame.surface)
        {
            strand.later_frames = strand.later_frames.saturating_add(1);
            strand.running &= lasts && strand.later_frames as usize <= PATCH_FRAMES;
        }
    }

    /// Whether the frame carries this hitch on, or is another view of the same moment.
    fn takes(&self, frame: &Frame, blame: &Blame, expected_ns: u64) -> bool {
        let ours = &self.hitch.blame;
        let same_culprit = key(&blame.culprit) == key(&ours.culprit)
            && (ours.culprit.is_some() || blame.cause == ours.cause);
        let strand = |surface| self.strands.iter().find(|strand| strand.surface == surface);
        // With no time to spare, any wait for the CPU costs a refresh. The shares tell of it.
        let is_same_cause = blame.cause == ours.cause
            || (self.hitch.is_stretch()
                && (ours.cause, blame.cause) == (Cause::Cpu, Cause::Starved));
        let carries_on = |strand: &Strand| strand.running && is_same_cause;
        let belongs = match strand(frame.surface) {
            Some(own) => carries_on(own) && !self.is_spike(frame),
            None => expected_ns <= self.hitch.end_ns || strand(None).is_some_and(carries_on),
        };
        self.hitch.display.id == frame.display.id && same_culprit && belongs
    }

    fn is_spike(&self, frame: &Frame) -> bool {
        let (hitch, missed) = (&self.hitch, frame.missed_vsyncs.unwrap_or(0));
        hitch.is_stretch()
            && u64::from(missed) * u64::from(hitch.frames) > SPIKE * u64::from(hitch.missed_vsyncs)
    }

    fn add(&mut self, frame: &Frame, blame: &Blame, expected_ns: u64, present_ns: u64) {
        let (hitch, missed) = (&mut self.hitch, frame.missed_vsyncs.unwrap_or(0));
        hitch.start_ns = hitch.start_ns.min(expected_ns);
        hitch.end_ns = hitch.end_ns.max(present_ns);
        hitch.freeze |= present_ns.saturating_sub(expected_ns) >= FREEZE_NS;
        if blame.evidence == Evidence::Measured {
            hitch.blame.evidence = Evidence::Measured;
        }
        // Only the culprit's own lateness says by how much it overran.
        let is_culprits = blame.culprit_role == frame.role || frame.kind == FrameKind::Display;
        let overrun_ns = frame
            .margin_ns
            .filter(|&margin_ns| margin_ns < 0 && is_culprits);
        hitch.overrun_ns = hitch.overrun_ns.max(overrun_ns.map(i64::unsigned_abs));
        if missed > self.worst_missed {
            self.worst_missed = missed;
            hitch.longest_phase = frame
                .phases
                .map(|phases| (phases.longest(), phases.duration_ns(phases.longest())));
        }

        if !self
            .strands
            .iter()
            .any(|strand| strand.surface == frame.surface)
        {
            if self.strands.len() >= MAX_STRANDS_PER_HITCH {
                return;
            }
            self.strands.push(Strand {
                surface: frame.surface,
                frames: 0,
                missed_vsyncs: 0,
                shown_frames: 0,
                later_frames: 0,
                running: false,
            });
            if let Some(process) = &frame.process
                && let Err(place) = hitch
                    .victims
                    .binary_search_by_key(&process.pid, |victim| victim.pid)
            {
                hitch.victims.insert(place, process.clone());
            }
        }
        for strand in self
            .strands
            .iter_mut()
            .filter(|strand| strand.surface == frame.surface)
        {
            strand.running = true;
            strand.frames = strand.frames.saturating_add(1);
            let shown_frames = std::mem::take(&mut strand.later_frames).saturating_add(1);
            strand.shown_frames = strand.shown_frames.saturating_add(shown_frames);
            strand.missed_vsyncs = strand.missed_vsyncs.saturating_add(missed);
            // Surfaces miss the same vsyncs, so their counts do not add up.
            hitch.frames = hitch.frames.max(strand.frames);
            hitch.shown_frames = hitch.shown_frames.max(strand.shown_frames);
            hitch.missed_vsyncs = hitch.missed_vsyncs.max(strand.missed_vsyncs);
        }
    }
}
