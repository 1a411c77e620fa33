//! Prints the monotonic clock and the calendar's, in nanoseconds. Real programs log the latter.

use std::time::UNIX_EPOCH;

use frametrace_tests::clock::now_ns;

fn main() -> anyhow::Result<()> {
    println!("{} {}", now_ns(), UNIX_EPOCH.elapsed()?.as_nanos());
    Ok(())
}
