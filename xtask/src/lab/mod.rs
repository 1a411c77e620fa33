//! The lab: stock Debian kernels in QEMU, on virtual time. `docs/lab.md` describes it.

mod archive;
pub mod cache;
pub mod cli;
mod guest;
mod kernel;
mod machine;
mod modules;
mod output;
mod root;

pub use guest::{Guest, binary};
pub use kernel::Kernel;
pub use machine::Arch;
pub use output::{Output, runs_dir};
