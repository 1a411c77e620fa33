//! Everything that a source can tell the engine.

use crate::event::{Event, Kind};

/// The kinds of [`Detail`](detail::Detail) are the engine's own affair, and change with it.
#[doc(hidden)]
pub mod detail {
    pub use frametrace_proto::detail::detail::Kind;
    pub use frametrace_proto::detail::*;
}

/// An event, or a detail such as a thread journal or a stack. Events alone give verdicts; pass the
/// details on as well for root causes, and for telling a rest from a stall.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Entry {
    Event(Event),
    #[doc(hidden)]
    Detail(Box<detail::Detail>),
}

impl Entry {
    #[doc(hidden)]
    pub fn detail(time_ns: u64, kind: detail::Kind) -> Self {
        let kind = Some(kind);
        Self::Detail(Box::new(detail::Detail { time_ns, kind }))
    }

    pub fn time_ns(&self) -> u64 {
        match self {
            Self::Event(event) => event.time_ns,
            Self::Detail(detail) => detail.time_ns,
        }
    }

    pub(crate) fn time_ns_mut(&mut self) -> &mut u64 {
        match self {
            Self::Event(event) => &mut event.time_ns,
            Self::Detail(detail) => &mut detail.time_ns,
        }
    }

    /// `None` for a detail.
    pub(crate) fn kind(&self) -> Option<&Kind> {
        match self {
            Self::Event(event) => event.kind.as_ref(),
            Self::Detail(_) => None,
        }
    }

    pub(crate) fn is_watermark(&self) -> bool {
        matches!(self.kind(), Some(Kind::Watermark(_)))
    }
}

impl From<Event> for Entry {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

/// Serves a caller that takes events alone from a source of entries.
pub(crate) fn events_only<T>(
    events: &mut Vec<Event>,
    read: impl FnOnce(&mut Vec<Entry>) -> T,
) -> T {
    let mut entries = Vec::new();
    let outcome = read(&mut entries);
    events.extend(entries.into_iter().filter_map(|entry| match entry {
        Entry::Event(event) => Some(event),
        Entry::Detail(_) => None,
    }));
    outcome
}
