//! Reading tables.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

fn canonical(text: &str) -> String {
    text.parse::<Table>().unwrap().rules.iter().map(Rule::to_string).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_union_binds_tighter_than_alternatives_and_parentheses_group() {
    let path = |text: &str| Tree::Path(text.parse().unwrap());
    let tree = |text: &str| format!("/ => {text}").parse::<Table>().unwrap().rules.remove(0).tree;
    let union = Tree::Union(vec![(0.5, path("/b")), (1.0, Tree::Empty)]);
    assert_eq!(tree("/a | .5 * /b & $ | !"), Tree::Alternatives(vec![path("/a"), union, Tree::Fail]));
    let either = Tree::Alternatives(vec![path("/a"), Tree::Negative]);
    assert_eq!(tree("3.*(/a|~)&((/))"), Tree::Union(vec![(3.0, either), (1.0, path("/"))]));
}

#[test]
fn a_hash_starts_a_comment_only_outside_a_path() {
    assert_eq!(canonical("# one; two\n/#/a#b => # why\n /$/c # /d => /e\n;# end"), "/#/a#b => /$/c");
    assert_eq!(canonical(" # nothing\n"), "");
}

#[test]
fn an_escape_stands_for_any_byte() {
    assert_eq!(canonical(r"/\x61\x2F/*/\x2a => /A_z:0.9%-\xFf"), r"/a\x2f/*/\x2a => /A_z:0.9%-\xff");
}

#[test]
fn a_table_reads_the_same_however_an_editor_saved_it() {
    let text = "# names\n/svc => /a; # all\n\n/svc/b => 9 * /b & /c;\n";
    let saved = [
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        text.replace(' ', "\t"),
        text.replace(' ', "\u{a0}"),
        text.replace(';', ";;"),
        text.trim_end_matches([';', '\n']).into(),
        format!("\u{feff}{text}"),
    ];
    for variant in saved {
        assert_eq!(variant.parse::<Table>(), text.parse(), "{variant:?}");
    }
}

#[test]
fn an_error_has_its_line_its_column_and_a_remedy() {
    let long = |unit: &str, count| format!("/a => {}", unit.repeat(count));
    let cases = [
        ("/a => /b\r\n  /c => /d", "line 2, column 3: expected ';' to end the rule"),
        ("/a -> /b", "line 1, column 4: expected '=>' after the prefix, but found '-'"),
        ("/a => /b;\nsvc => /b", "line 2, column 1: expected a path that starts with '/', but found 's'"),
        ("/a => /b/;", "line 1, column 10: expected a segment after '/', but found ';'"),
        ("/a => /b/*", "line 1, column 10: only a rule's prefix may have '*'"),
        ("/a* => /b", "line 1, column 3: '*' stands for a whole segment"),
        ("/*a => /b", "line 1, column 3: '*' stands for a whole segment"),
        ("# é\n/é => /b", "line 2, column 2: expected '=>'"),
        ("/café => /b", r"line 1, column 5: a path cannot hold 'é'; end a rule with ';', or write it as \xc3\xa9"),
        (r"/a => /b\x+f", "line 1, column 9: an escape is"),
        ("/a => (/b |\n/c", "line 2, column 3: expected ')' for the '(' at line 1, column 7, but found the end"),
        ("/a => /b |", "line 1, column 11: expected a path"),
        ("/a => 0,9 * /b", "line 1, column 8: expected '*' after the weight"),
        ("/a => 90% * /b", "line 1, column 9: expected '*' after the weight"),
        ("/a => 1.2.3 * /b", "line 1, column 7: a weight is a number"),
        (&long("9", 400), "line 1, column 7: a weight is a number"),
        (&long("(", 50_000), "line 1, column 15: parentheses nest more than 8 deep"),
        (&long("/b", 33), "line 1, column 72: a path has at most 32 segments"),
        (&format!("/{} => /b", "a".repeat(254)), "line 1, column 2: a segment has at most 253 bytes"),
        (&long(" ", 65_536), "line 1, column 1: the text is longer than 65536 bytes"),
    ];
    for (text, expected) in cases {
        let error = text.parse::<Table>().unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}, and not {expected}");
    }
}

#[test]
fn any_text_gives_an_error_inside_it_or_a_table_that_prints_as_itself() {
    let pieces = [
        "/", "*", "=>", "=", ";", "|", "&", "(", ")", "~", "!", "$", "#", "\n", "\r", " ", "\\", "\\x", "\\x2f", "0",
        ".", "1e9", "a", "é", "\0", "\u{feff}", "🦀",
    ];
    let mut random = StdRng::seed_from_u64(7);
    let (mut read, mut refused) = (0, 0);
    for _ in 0..5_000 {
        let mut text: Vec<char> = arbitrary::table_text(&mut random).chars().collect();
        for _ in 0..random.random_range(0..4) {
            let start = random.random_range(..=text.len());
            let end = text.len().min(start + random.random_range(..3_usize));
            text.splice(start..end, arbitrary::pick(&mut random, &pieces).chars());
        }
        let text = String::from_iter(text);
        match text.parse::<Table>() {
            Ok(table) => {
                let rules = |table: Table| table.rules.into_iter().map(|rule| (rule.prefix, rule.tree));
                assert!(rules(canonical(&text).parse().unwrap()).eq(rules(table)), "{text:?}");
                read += 1;
            }
            Err(SyntaxError { line, column, .. }) => {
                let lines = text.replace("\r\n", "\n");
                let width = lines.split(['\n', '\r']).nth(line - 1).map(|line| line.chars().count());
                assert!(width.is_some_and(|width| (1..=width + 1).contains(&column)), "{text:?}: {line}, {column}");
                refused += 1;
            }
        }
    }
    assert!(read > 1_000 && refused > 1_000, "{read} read, {refused} refused");
}
