//! What the compositor tells a client.

use super::framing::{Message, shape};
use super::objects::Role;
use super::{Connection, Write};
use crate::{record, sync};

const DISPLAY_OBJECT: u32 = 1;
const DELETE_ID: u32 = shape(1, 12);
/// `wl_callback.done`, and also `zwp_linux_buffer_params_v1.created`.
const DONE: u32 = shape(0, 12);
const BUFFER_RELEASE: u32 = shape(0, 8);
const POINTER_ENTER: u32 = shape(0, 24);
const PRESENTED: u32 = shape(1, 36);
const DISCARDED: u32 = shape(2, 8);
const HW_COMPLETION: u32 = 4;
const ZERO_COPY: u32 = 8;
const SECOND_NS: u64 = 1_000_000_000;

impl Connection {
    #[inline(always)]
    pub(super) fn event(&mut self, message: Message, write: &mut impl Write) {
        let object = message.object();
        match message.shape() {
            DELETE_ID if object == DISPLAY_OBJECT => self.forget(message.argument(0)),
            DONE => match self.objects.take_callback(object) {
                Some(0) => {}
                Some(surface) => {
                    let (surface, task) = (u64::from(surface), write.task());
                    write.record(record::FrameCallback { task, surface });
                    self.has_news = 1;
                }
                None => self.finish_dma_buf(object, message.argument(0), write.time_ns()),
            },
            BUFFER_RELEASE if self.objects.find(object).is(Role::BUFFER) => {
                write.record(record::BufferRelease { buffer: object });
                self.has_news = 1;
            }
            PRESENTED | DISCARDED => self.answer_feedback(message, write),
            POINTER_ENTER => self.input.enter(message),
            _ if write.wants_input() => self.input.event(message, self.pid, write),
            _ => {}
        }
    }

    #[inline(always)]
    fn answer_feedback(&mut self, message: Message, write: &mut impl Write) {
        let place = self.objects.find(message.object());
        let Some(&mut surface) = self.objects.feedback_surface(place) else {
            return;
        };
        self.objects.remove(place);
        let mut answer = record::Feedback {
            present_ns: 0,
            surface,
            feedback: message.object(),
            zero_copy: 0,
        };
        if message.shape() == PRESENTED {
            // `wl_keyboard.enter` with four keys held has this shape too. A time near the present
            // cannot be mistaken for it, and a time on another clock would be of no use.
            let (high_seconds, seconds) = (message.argument(0), message.argument(1));
            answer.present_ns = u64::from(seconds) * SECOND_NS + u64::from(message.argument(2));
            if high_seconds != 0 || answer.present_ns.abs_diff(write.time_ns()) > 60 * SECOND_NS {
                return;
            }
            answer.zero_copy = u64::from(message.argument(6) & ZERO_COPY != 0);
            // gamescope answers as it takes the buffer, with the vblank that it aims for, and
            // always claims direct scan-out.
            let is_doubtful = answer.zero_copy != 0 || answer.present_ns > write.time_ns();
            if message.argument(6) & HW_COMPLETION == 0 && is_doubtful {
                return write.record(sync::Forecast {
                    present_ns: answer.present_ns,
                    surface,
                    feedback: answer.feedback,
                });
            }
        }
        write.record(answer);
    }

    /// The id is free to be used for something else.
    #[inline(always)]
    fn forget(&mut self, id: u32) {
        if id != 0 && self.objects.take_callback(id).is_none() {
            self.objects.remove(self.objects.find(id));
        }
    }
}
