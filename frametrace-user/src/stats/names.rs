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
    pub fn complaint<'a>(
        &self,
        flag: &str,
        seen: impl Iterator<Item = &'a String>,
    ) -> Option<String> {
        let wanted = self.0.join(" or ");
        let seen: Vec<&str> = seen.take(MOST_SUGGESTIONS).map(String::as_str).collect();
        (!self.0.is_empty()).then(|| match seen.join(", ").as_str() {
            "" => format!("{flag} matches nothing in this trace, which has no {wanted}"),
            seen => format!("{flag} matches nothing; this trace has {seen}, but no {wanted}"),
        })
    }
}
