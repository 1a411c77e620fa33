//! What the names of functions, libraries and threads are known to mean. `tables.rs` is data alone.

mod tables;

use crate::event::StackFrame;
use crate::model::{RootKind, Topic};

/// What a name says of a delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sign {
    pub kind: RootKind,
    pub topic: Option<Topic>,
    /// It says that only of a thread that sleeps there.
    pub is_of_sleep: bool,
}

/// A `*` at either end of a pattern stands for anything, and a `#` at its end for a number.
fn fits(pattern: &str, name: &str) -> bool {
    let unnumbered = name.trim_end_matches(|it: char| it.is_ascii_digit());
    match (
        pattern.strip_prefix('*'),
        pattern.strip_suffix('*'),
        pattern.strip_suffix('#'),
    ) {
        (_, _, Some(rest)) => unnumbered.len() < name.len() && fits(rest, unnumbered),
        (Some(_), Some(_), _) => name.contains(pattern.trim_matches('*')),
        (Some(end), None, _) => name.ends_with(end),
        (None, Some(start), _) => name.starts_with(start),
        (None, None, _) => name == pattern,
    }
}

fn is_among(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| fits(pattern, name))
}

/// What the first row says that any of these kernel functions is in.
pub fn kernel_stack<'a>(functions: impl Iterator<Item = &'a str> + Clone) -> Option<Sign> {
    let mut rows = tables::KERNEL_FUNCTIONS.iter();
    let row = rows.find(|(_, patterns)| functions.clone().any(|it| is_among(patterns, it)));
    row.map(|(sign, _)| *sign)
}

/// Whether every sleep, delay, copy or call goes through this kernel function.
pub fn is_kernels_plumbing(function: &str) -> bool {
    is_among(tables::KERNEL_PLUMBING, function)
}

/// Whether a thread passes through this kernel function only to go on where it was preempted.
pub fn is_resumption(function: &str) -> bool {
    is_among(tables::RESUMPTION, function)
}

pub fn thread(name: &str) -> Option<Sign> {
    let row = tables::THREADS
        .iter()
        .find(|(_, patterns)| is_among(patterns, name));
    row.map(|(sign, _)| *sign)
}

/// Whether a thread of this name only passes messages on between programs.
pub fn is_bus(name: &str) -> bool {
    is_among(tables::BUSES, name)
}

/// The work that a frame of a user stack belongs to.
pub fn work(frame: &StackFrame) -> Option<Topic> {
    let mut rows = tables::WORK.iter().filter(|_| !frame.is_script());
    let row = rows.find(|(_, modules, functions)| {
        is_among(modules, &frame.module) || is_among(functions, &frame.function)
    });
    row.map(|(topic, ..)| *topic)
}

/// Whether the frame is of a library that stands between a program and one of the program's own.
pub fn is_injected(frame: &StackFrame) -> bool {
    let is_library = !frame.is_script() && frame.module.contains(".so");
    is_library && (is_among(tables::LAYERS, &frame.module) || intercepts(frame))
}

/// Whether its function has the name of another library's.
pub fn intercepts(frame: &StackFrame) -> bool {
    let mut rows = tables::INTERCEPTED.iter();
    rows.any(|(homes, calls)| is_among(calls, &frame.function) && !is_among(homes, &frame.module))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mesas_queues_are_told_from_threads_that_only_resemble_them() {
        let topic = |name| thread(name).and_then(|sign| sign.topic);
        for name in ["love:sh0", "Game.exe:zcq12", "dxvk-shader-h"] {
            assert_eq!(topic(name), Some(Topic::Shader), "{name}");
        }
        for name in ["app:shell0", "love:sh", "sh", "push0"] {
            assert_eq!(topic(name), None, "{name}");
        }
    }

    #[test]
    fn a_call_is_intercepted_only_outside_its_own_library() {
        let frame = |module: &str, function: &str| StackFrame {
            module: module.into(),
            function: function.into(),
            ..StackFrame::default()
        };
        assert!(is_injected(&frame("libhook.so", "eglSwapBuffers")));
        assert!(!is_injected(&frame("libEGL.so.1.1.0", "eglSwapBuffers")));
        assert!(!is_injected(&frame("libc.so.6", "sendmsg")));
        assert!(!is_injected(&frame("static-game", "sendmsg")));
    }
}
