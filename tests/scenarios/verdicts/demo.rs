//! What `cargo xtask demo` shows.

use xtask::lab::Kernel;

use crate::support::{Recording, assert_says};

#[test]
fn the_demo_names_the_stuttering_app_and_not_the_smooth_one() {
    let run = xtask::demo::trace().unwrap();
    assert_says(&run.text("report.txt").unwrap(), "6 hitches");
    assert_says(&run.text("function.txt").unwrap(), "spin_until");
    let report = Recording::new(run, Kernel::Newest, "demo").report(&[]);
    let caused = |name: &str| {
        let app = report.processes.iter().find(|app| app.name == name);
        app.unwrap().caused_hitches
    };
    assert_eq!(caused("stuttering-app"), Some(6));
    assert_eq!(caused("smooth-app"), Some(0));
}
