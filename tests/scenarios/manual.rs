//! The manual's links lead somewhere, and its example of the library works.

use std::path::Path;
use std::process::Command;

use xtask::host::workspace;

use crate::guide::Guide;
use crate::pages::pages;

#[test]
fn every_link_leads_to_a_file_and_every_page_is_linked() {
    let readme = std::fs::read_to_string(workspace().join("README.md")).unwrap();
    for (path, page) in pages() {
        let targets = page
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            let folder = path.parent().unwrap_or(Path::new("."));
            assert!(
                folder.join(target).exists(),
                "{} links to {target}",
                path.display()
            );
        }
        let name = path.strip_prefix(workspace()).unwrap().to_string_lossy();
        assert!(
            name == "README.md" || readme.contains(&format!("({name})")),
            "the README leaves out {name}"
        );
    }
}

#[test]
fn the_guide_to_the_library_shows_its_example_and_what_that_prints() {
    let page = "docs/guides/library.md";
    let example = include_str!("../../frametrace-user/examples/root_causes.rs");
    assert!(
        std::fs::read_to_string(workspace().join(page))
            .unwrap()
            .contains(example)
    );
    let (guide, folder) = (Guide::read(page), tempfile::tempdir().unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-c", &guide.script()]).env("OUT", folder.path());
    xtask::host::run(bash.current_dir(workspace())).unwrap();
    guide.assert_followed(folder.path());
}
