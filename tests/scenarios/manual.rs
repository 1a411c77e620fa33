//! The manual's links lead somewhere.

use std::path::Path;

use xtask::host::workspace;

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
        let name = path.file_name().unwrap().to_string_lossy();
        assert!(
            name == "README.md" || readme.contains(&format!("(docs/{name})")),
            "the README leaves out {name}"
        );
    }
}
