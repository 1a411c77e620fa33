//! The lines that are not events: headers, loss markers and stack traces.

use memchr::memmem;

use super::layout::leading_number;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remark {
    /// Of no use here, but no cause for a warning.
    Harmless,
    /// The kernel's header counts the entries that its buffers could not keep.
    Overwritten { count: u64 },
    /// After overwriting, the kernel marks where each CPU's data begins.
    BufferStarted,
    /// Events are missing before this CPU's next line; `count` is 0 if their number is unknown.
    Lost { cpu: u32, count: u64 },
}

pub fn parse(line: &[u8]) -> Option<Remark> {
    let text = line.trim_ascii();
    if text.starts_with(b"#") {
        return Some(parse_comment(text).unwrap_or(Remark::Harmless));
    }
    if let Some(lost) = parse_lost(text) {
        return Some(lost);
    }
    let starts: [&[u8]; 5] = [
        b"cpus=",
        b"version = ",
        b"=> ",
        b"TRACE:",
        b"capturing trace",
    ];
    let harmless = text.is_empty()
        || starts.iter().any(|start| text.starts_with(start))
        || (text.starts_with(b"CPU ") && text.ends_with(b" is empty"))
        || is_perf_stack_frame(line);
    harmless.then_some(Remark::Harmless)
}

fn parse_comment(text: &[u8]) -> Option<Remark> {
    if text.starts_with(b"##### CPU ") {
        return Some(Remark::BufferStarted);
    }
    let counts = after(text, b"entries-written: ")
        .or_else(|| after(text.strip_prefix(b"# latency: ")?, b"#"))?;
    let (kept, rest) = leading_number(counts)?;
    let (written, _) = leading_number(rest.strip_prefix(b"/")?)?;
    let count = written.saturating_sub(kept);
    Some(Remark::Overwritten { count })
}

/// `CPU:2 [LOST 31 EVENTS]`, `CPU:2 [31 EVENTS DROPPED]`, or either without its number.
fn parse_lost(text: &[u8]) -> Option<Remark> {
    let (cpu, rest) = leading_number(after(text, b"CPU:")?)?;
    let inside = rest.trim_ascii_start().strip_prefix(b"[")?;
    after(inside, b"EVENTS")?;
    let count = leading_number(inside.strip_prefix(b"LOST ").unwrap_or(inside));
    Some(Remark::Lost {
        cpu: cpu.try_into().ok()?,
        count: count.map_or(0, |(count, _)| count),
    })
}

fn is_perf_stack_frame(line: &[u8]) -> bool {
    let mut address = line.trim_ascii().iter().take_while(|&&byte| byte != b' ');
    line.starts_with(b"\t") && address.all(u8::is_ascii_hexdigit)
}

fn after<'a>(text: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    Some(&text[memmem::find(text, marker)? + marker.len()..])
}
