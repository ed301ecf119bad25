//! Every link to a page of the docs, from Markdown or from code, resolves.

use std::fs;

use anyhow::{Result, ensure};
use osstream_lab::manual::{Page, files, pages};

use crate::checkout;

fn follow(page: &Page, link: &str) -> Result<()> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    ensure!(checkout().join(&target).exists(), "no such file");
    if !anchor.is_empty() {
        ensure!(Page::read(target)?.anchors().iter().any(|own| own == anchor), "no such heading");
    }
    Ok(())
}

#[test]
fn every_relative_link_leads_to_its_file_and_heading() -> Result<()> {
    let mut broken = Vec::new();
    for page in pages()? {
        for link in page.links.iter().filter(|link| !link.contains(':')) {
            if let Err(error) = follow(&page, link) {
                broken.push(format!("{}: {link}: {error}", page.path.display()));
            }
        }
    }
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(())
}

#[test]
fn every_page_that_the_code_names_exists() -> Result<()> {
    for file in files("rs")? {
        let source = fs::read_to_string(checkout().join(&file))?;
        let words = source.split(|c: char| !c.is_alphanumeric() && !"/.-".contains(c));
        let words = words.map(|word| word.trim_matches(['.', '/']));
        for page in words.filter(|word| word.starts_with("docs/") && word.ends_with(".md")) {
            ensure!(checkout().join(page).exists(), "{} names {page}", file.display());
        }
    }
    Ok(())
}
