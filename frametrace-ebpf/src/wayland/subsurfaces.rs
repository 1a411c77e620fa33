//! Subsurfaces. Keyboard grabs and lock screens are asked for in the same shape, with a seat or an
//! output for the parent, so one counts only once its parent has committed.

use super::framing::{Message, is_object_id};
use super::objects::{MAX_SUBSURFACES, Place, Role, Subsurface};
use super::{Connection, Write};
use crate::record;
use crate::verifier::repeat;

#[inline(always)]
fn report(subsurface: &Subsurface, write: &mut impl Write) {
    if subsurface.is_confirmed != 0 {
        write.record(record::Subsurface {
            surface: subsurface.surface,
            parent: subsurface.parent,
            synchronized: subsurface.is_synchronized.into(),
        });
    }
}

impl Connection {
    /// It takes three object ids, where `attach` takes one and an offset that is nearly always 0.
    #[inline(always)]
    pub(super) fn is_get_subsurface(&mut self, message: Message) -> bool {
        let (surface, parent) = (message.argument(1), message.argument(2));
        is_object_id(surface)
            && is_object_id(parent)
            && is_object_id(message.argument(0))
            && surface != parent
            && self.objects.find(message.object()).is_nowhere()
            && self.objects.find(message.argument(0)).is_nowhere()
    }

    #[inline(always)]
    pub(super) fn add_subsurface(&mut self, message: Message, write: &mut impl Write) {
        let parent = message.argument(2);
        let subsurface = Subsurface {
            surface: message.argument(1),
            parent,
            is_synchronized: 1,
            is_confirmed: self.objects.is_confirmed_surface(parent).into(),
        };
        report(&subsurface, write);
        self.objects
            .add_subsurface(message.argument(0), &subsurface, write.time_ns());
    }

    #[inline(always)]
    pub(super) fn set_synchronized(&mut self, id: u32, is_on: bool, write: &mut impl Write) {
        let place = self.objects.find(id);
        if let Some(subsurface) = self.objects.subsurface(place) {
            subsurface.is_synchronized = is_on.into();
            report(subsurface, write);
            self.objects.note_use(place, write.time_ns());
        }
    }

    /// Some surface has committed for the first time.
    #[inline(always)]
    pub(super) fn confirm_children(&mut self, write: &mut impl Write) {
        repeat(MAX_SUBSURFACES as u32, move |index| {
            let place = Role::SUBSURFACE.place(index as usize);
            if !self.objects.is_free(place)
                && let Some(&mut child) = self.objects.subsurface(place)
                && child.is_confirmed == 0
                && self.objects.is_confirmed_surface(child.parent)
                && let Some(child) = self.objects.subsurface(place)
            {
                child.is_confirmed = 1;
                report(child, write);
            }
            true
        });
    }

    /// The surface no longer waits for its parent.
    #[inline(always)]
    pub(super) fn release_child(&mut self, place: Place, write: &mut impl Write) {
        if let Some(&mut mut child) = self.objects.subsurface(place)
            && child.is_synchronized != 0
            && self.objects.find(child.surface).is(Role::SURFACE)
        {
            child.is_synchronized = 0;
            report(&child, write);
        }
    }
}
