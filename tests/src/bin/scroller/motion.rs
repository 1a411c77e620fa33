//! Decides, from the input so far, whether there is a frame to draw.

use frametrace_tests::scrolled::ScrolledFrame;

/// Input this long after the last belongs to a new gesture.
const GESTURE_GAP_MS: u32 = 800;
const FLING_FRAMES: u32 = 40;
/// A lift starts a fling if the last frame moved at least this far.
const FLING_FROM_PX: f64 = 3.0;

#[derive(Default)]
pub struct Motion {
    gesture: u32,
    last_input_ms: u32,
    /// The time of the oldest input not yet drawn, and the distance since.
    pending: Option<(u32, f64)>,
    last_distance_px: f64,
    drag_frames: u32,
    /// The number of the fling's next frame.
    fling_frame: Option<u32>,
}

impl Motion {
    pub fn scroll(&mut self, input_ms: u32, distance_px: f64) {
        if input_ms.wrapping_sub(self.last_input_ms) > GESTURE_GAP_MS {
            self.gesture += 1;
            self.drag_frames = 0;
        }
        (self.last_input_ms, self.fling_frame) = (input_ms, None);
        self.pending.get_or_insert((input_ms, 0.0)).1 += distance_px.abs();
    }

    pub fn lift(&mut self) {
        self.fling_frame = (self.last_distance_px >= FLING_FROM_PX).then_some(0);
    }

    pub fn next_frame(&mut self) -> Option<ScrolledFrame> {
        let mut frame = ScrolledFrame {
            gesture: self.gesture,
            ..ScrolledFrame::default()
        };
        if let Some((input_ms, distance_px)) = self.pending.take() {
            (frame.input_ms, frame.distance_px) = (Some(input_ms), distance_px);
            frame.index = self.drag_frames;
            self.drag_frames += 1;
            self.last_distance_px = distance_px;
        } else {
            frame.index = self.fling_frame.filter(|&index| index < FLING_FRAMES)?;
            self.fling_frame = Some(frame.index + 1);
        }
        Some(frame)
    }
}
