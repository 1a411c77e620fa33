//! V8, as in Chromium, Electron and Node.
//!
//! Its fields and the numbers of its types move between versions, so each object is found by the
//! types of what it holds. Only what has stood for many years is taken as given: an object starts with
//! its map, the map of maps is its own, and the first 128 types are strings.

mod heap;
mod strings;

use super::reader::{DONE, Reader, is_pointer};
use super::runtime;
use crate::apart;
use heap::{Heap, SCRIPT_FIRST_LINE, SCRIPT_NAME, SCRIPT_SOURCE};
use strings::locate;

/// A scope with this many variables keeps their names in one table.
const MANY_VARIABLES: u64 = 75;

apart!(
    /// A frame of JavaScript has its context, its function and the number of its arguments.
    pub(super) fn read(reader: &mut Reader, place: u64, proof: u64) -> Option<u64> {
        let (context, function, arguments) = (reader.slot(-1), reader.slot(-2), reader.slot(-3));
        (context & 3 == 1 && function & 3 == 1 && arguments < 1 << 16).then_some(())?;
        let function = Some(function - 1).filter(|it| is_pointer(it & !7))?;
        let heap = Heap::of(reader, function)?;
        // A built-in function has no script, and counts as its caller.
        let script = reader.search(4, |reader, index| {
            reader.companion = heap.record(reader, (function, 3 + index), (6, 20))?;
            find_script(reader, heap.0, reader.companion)
        })?;
        reader.add(runtime::V8, place, proof as u8)?;
        // The script's name comes first, since the table of external strings is best found with it.
        if locate(reader, heap.0, script, SCRIPT_NAME).is_some() {
            reader.set_script(reader.strings.located());
        }
        describe_function(reader, heap, script).or(DONE)
    }

    /// `shared` is what all closures of one function share.
    fn find_script(reader: &mut Reader, heap: u64, shared: u64) -> Option<u64> {
        reader.search(5, |reader, index| {
            Heap(heap).script(reader, shared, 2 + index)
        })
    }
);

#[inline(always)]
fn describe_function(reader: &mut Reader, heap: Heap, script: u64) -> Option<u64> {
    let name_field = find_name(reader, heap.0, reader.companion, script)?;
    if reader.last().is_anonymous == 0
        && locate(reader, heap.0, reader.companion, name_field).is_some()
    {
        reader.set_name(reader.strings.located());
    }
    locate(reader, heap.0, script, SCRIPT_SOURCE)?;
    let lines = strings::lines_before(reader, reader.cursor)?;
    reader.last().line = (heap.integer(reader, script, SCRIPT_FIRST_LINE)? + 1 + lines) as u32;
    DONE
}

apart!(
    /// Gives the field of a function's scope that has its name. That scope becomes the reader's companion,
    /// and the function's place in the source its cursor.
    ///
    /// A scope has the names of its variables, a number for each, its own name with a number, and the name
    /// that it was assigned to. Its place comes before all those, or after.
    fn find_name(reader: &mut Reader, heap: u64, shared: u64, script: u64) -> Option<u64> {
        let heap = Heap(heap);
        let scope = reader.search(4, |reader, index| heap.scope(reader, shared, 1 + index))?;
        let source_length = heap.length(reader, heap.string(reader, script, SCRIPT_SOURCE)?);
        let variables = heap.integer(reader, scope, 3)?;
        let names = if variables < MANY_VARIABLES {
            variables
        } else {
            1
        };
        let after_variables = 4 + names + variables;
        let (own_field, start_field) = match has_place(reader, heap.0, scope, source_length) {
            Some(_) => (after_variables + 2, 4),
            None => (after_variables, after_variables + 3),
        };
        let start = heap.integer(reader, scope, start_field);
        (reader.companion, reader.cursor) =
            (scope, start.filter(|&it| it <= source_length).unwrap_or(0));
        choose_name(reader, heap.0, scope, own_field)
    }

    fn has_place(reader: &mut Reader, heap: u64, scope: u64, source_length: u64) -> Option<u64> {
        let (start, end) = (
            Heap(heap).integer(reader, scope, 4)?,
            Heap(heap).integer(reader, scope, 5)?,
        );
        DONE.filter(|_| start < end && end <= source_length)
    }

    fn choose_name(reader: &mut Reader, heap: u64, scope: u64, own_field: u64) -> Option<u64> {
        let heap = Heap(heap);
        // The code at a script's top has no such fields, and what follows it starts with a map.
        if heap.string(reader, scope, own_field).is_none()
            && heap.integer(reader, scope, own_field) != Some(0)
        {
            reader.last().is_anonymous = u16::from(reader.cursor == 0);
            return DONE.filter(|_| reader.cursor == 0);
        }
        heap.integer(reader, scope, own_field + 1)?;
        let field = reader.search(2, |reader, index| {
            let field = own_field + 2 * index;
            (heap.length(reader, heap.string(reader, scope, field)?) != 0).then_some(field)
        });
        reader.last().is_anonymous = u16::from(field.is_none());
        field.or(DONE)
    }
);
