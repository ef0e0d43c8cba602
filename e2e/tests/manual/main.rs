//! The manual, as far as no cluster is needed. The suites `traffic` and `disruptive` apply its examples.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod annotations;
mod links;

use fairlead_e2e::manual::Page;

#[test]
fn a_test_knows_how_to_try_each_example() {
    let count: usize = Page::all().iter().map(|page| page.examples().unwrap().len()).sum();
    assert!(count > 0, "no example was found");
}

#[test]
fn a_block_that_no_test_would_try_is_an_error() {
    for (block, cause) in [
        ("yaml\nkind: Teapot", "where a Teapot belongs"),
        ("sh\nkubectl apply -f - <<'END'\nkind: Teapot\nEND", "where a Teapot belongs"),
        ("yaml\nspec: {peers: [west]}", "show the whole object"),
        ("text\napiVersion: v1", "in a yaml block"),
        ("\nreplicas: 2", "no language"),
    ] {
        let error = Page { path: "page.md".into(), text: format!("```{block}\n```\n") }.examples().unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}
