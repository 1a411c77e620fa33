//! The lab's scenarios. Each boots a guest, and judges frametrace by a workload's own account.

mod agent;
mod attach;
mod bad_input;
mod docs;
mod ftrace;
mod input;
mod load;
mod packaging;
mod privacy;
mod support;
mod top;
mod verdicts;
