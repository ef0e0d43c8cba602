use super::*;

#[test]
fn what_people_write_in_routes_passes() {
    for text in [
        r"^/api/v[0-9]+/users/[^/]{1,255}$",
        r"(?i)/shop(/|$)(.*)",
        r"/(?P<id>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[[:xdigit:]]{12})\.json",
        r"[-\w.]+@[a-z-]+\b\/100%",
        r"café|\x{e9}\x41",
        r"(?:a{10}){100}",
    ] {
        assert_eq!(regex(text), Ok(()), "{text}");
    }
}

#[test]
fn what_re2_refuses_or_reads_otherwise_is_refused_with_its_place() {
    for (text, words) in [
        ("", "1 to 4096 bytes"),
        ("/a(", "at character 3: unclosed group"),
        ("(?!admin).*", "look-around"),
        (r"(a)\1", "backreferences"),
        ("a\nb", "control character"),
        ("a**", "to repeat it"),
        ("a{2}{3}", "to repeat it"),
        ("a{1001}", "up to 1000"),
        ("(a{40}){40}", "product of nested counts"),
        ("a{1, 2}", "no space"),
        ("a{02}", "leading zero"),
        ("(?x)a b", "the flags are"),
        ("(?-u:a)", "the flags are"),
        (r"\u0041", r"\x{...}"),
        (r"\<a", "no backslash"),
        (r"\pL", "list the characters"),
        ("[a[b]]", "before '['"),
        ("[a&&b]", "backslash in &&"),
        ("[--+]", "before '-'"),
        ("[é]", "outside ASCII"),
        ("(?P<a.b>c)", "name a group"),
        (".{1000}", "too complex"),
    ] {
        assert_refused(regex(text), words);
    }
    assert_refused(regex(&format!("{}a{}", "(".repeat(2_000), ")".repeat(2_000))), "nested");
}
