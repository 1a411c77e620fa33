//! What a user has marked in a running capture.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edge {
    Moment,
    Begin,
    End,
}

/// It comes before any frame that was shown after it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mark {
    pub time_ns: u64,
    /// May hold any character.
    pub name: String,
    pub edge: Edge,
}
