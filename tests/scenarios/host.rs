//! Scenarios that need neither a guest nor an outside tool.

mod agent;
#[path = "support/guide.rs"]
mod guide;
mod manual;
mod pages;
