//! Links within the checkout lead somewhere.

use std::collections::BTreeSet;

use fairlead_e2e::lab::checkout;
use fairlead_e2e::manual::Page;
use pulldown_cmark::{Event, Tag, TagEnd};

fn links(page: &Page) -> impl Iterator<Item = String> {
    page.events().filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) if !dest_url.contains("://") => {
            Some(dest_url.into_string())
        }
        _ => None,
    })
}

/// The anchors that GitHub gives the headings.
fn anchors(page: &Page) -> BTreeSet<String> {
    let (mut anchors, mut heading) = (BTreeSet::new(), String::new());
    for event in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                let mut plain = heading.to_lowercase().replace(' ', "-");
                plain.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                let mut numbered = (0..).map(|n| if n == 0 { plain.clone() } else { format!("{plain}-{n}") });
                anchors.insert(numbered.find(|anchor| !anchors.contains(anchor)).unwrap());
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
    let own = checkout().join(&page.path);
    let target = if file.is_empty() { own } else { own.with_file_name(file) };
    target.exists() && anchor.is_none_or(|anchor| anchors(&Page::read(target.to_str().unwrap())).contains(anchor))
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for page in Page::all() {
        broken.extend(links(&page).filter(|link| !resolves(&page, link)).map(|link| format!("{}: {link}", page.path)));
    }
    assert!(broken.is_empty(), "these lead nowhere: {broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let linked: BTreeSet<_> = links(&Page::read("README.md")).collect();
    for page in Page::all().iter().filter(|page| page.path != "README.md") {
        assert!(linked.contains(&page.path), "README.md has no link to {}", page.path);
    }
}
