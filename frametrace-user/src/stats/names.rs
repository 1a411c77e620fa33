//! Whether each name on the command line means something in the trace.

/// Names offered when one matches nothing.
pub(super) const MOST_SUGGESTIONS: usize = 12;

/// The names given with one flag that have matched nothing so far.
#[derive(Debug, Default)]
pub(super) struct Unmatched(pub Vec<String>);

impl Unmatched {
    pub fn strike(&mut self, is_meant: impl Fn(&str) -> bool) {
        self.0.retain(|wanted| !is_meant(wanted));
    }

    /// `None` if every name has matched.
    pub fn mismatch<'a>(
        &self,
        flag: &'static str,
        seen: impl Iterator<Item = &'a String>,
    ) -> Option<Mismatch> {
        (!self.0.is_empty()).then(|| Mismatch {
            flag,
            wanted: self.0.clone(),
            seen: seen.take(MOST_SUGGESTIONS).cloned().collect(),
        })
    }
}

pub(crate) struct Mismatch {
    pub flag: &'static str,
    pub wanted: Vec<String>,
    /// Some of what the trace has instead.
    pub seen: Vec<String>,
}
