//! The views that outside tools read back: `top` in tmux, and TimeStats with `protoc`.

#[allow(dead_code, reason = "the other views use the rest")]
#[path = "../views/desk.rs"]
mod desk;
#[allow(dead_code, reason = "the other views use the rest")]
#[path = "../views/harness.rs"]
mod harness;
#[allow(dead_code, reason = "the other views use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod timestats;
mod top;

use harness::*;
use support::shared;
