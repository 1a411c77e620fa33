//! Marks a file of an overlay's layer as one whose data is at another path, in a layer below.

use std::path::PathBuf;

use clap::Parser;
use rustix::fs::{XattrFlags, setxattr};

#[derive(Parser)]
struct RedirectArgs {
    file: PathBuf,
    data: String,
}

fn main() -> anyhow::Result<()> {
    let RedirectArgs { file, data } = RedirectArgs::parse();
    setxattr(&file, "trusted.overlay.metacopy", &[], XattrFlags::empty())?;
    Ok(setxattr(
        &file,
        "trusted.overlay.redirect",
        data.as_bytes(),
        XattrFlags::empty(),
    )?)
}
