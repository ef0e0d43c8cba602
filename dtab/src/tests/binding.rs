//! What names are bound to.

use super::*;

/// The evaluator gives `expected`, and the compiled entries send the name to the same place.
#[track_caller]
fn check(text: &str, name: &str, expected: &str) {
    let services = Fixed::shop(["a", "b", "c", "cart"]);
    let name: Name = name.parse().unwrap();
    let outcome = evaluate(&table(text), &name, &services).unwrap().outcome;
    assert_eq!(show(&outcome), expected, "{text}");
    let own = Name(name.0[1..].to_vec());
    for length in [Length::Any, Length::Exactly(own.0.len())] {
        let entries = compiled(text, length, &services).unwrap().entries;
        let entry = entries.iter().find(|entry| entry.pattern.strip(&own).is_some()).unwrap();
        assert_eq!(entry.split, outcome.clone().into_split(), "{text}, {length:?}");
    }
}

#[test]
fn the_rest_of_a_name_is_appended_and_each_result_is_looked_up_again() {
    check("/svc=>/p/http; /p=>/#/k8s/shop", "/svc/cart", "cart");
    check("/svc/*/v2=>/#/k/b", "/svc/shop/v2/cart", "b");
    check("/svc/c=>/#/k/b", "/svc/cart", "Negative");
}

#[test]
fn the_last_rule_is_tried_first_and_a_negative_one_moves_on() {
    check("/svc/x=>/#/k/a; /svc=>/#/k/b", "/svc/x", "b");
    check("/svc=>/#/k; /svc/a=>/#/k/gone", "/svc/a", "a");
    check("/svc=>/#/k; /svc/a=>/#/k/gone | ~", "/svc/a", "a");
}

#[test]
fn failure_and_nothing_end_the_search() {
    check("/svc=>/#/k; /svc/a=>/#/k/gone | !", "/svc/a", "Failed");
    check("/svc=>/#/k; /svc/a=>/$/fail", "/svc/a", "Failed");
    check("/svc/x=>$ | /#/k/a", "/svc/x", "nothing");
    check("/svc/x=>/$/nil | /#/k/a", "/svc/x", "nothing");
}

#[test]
fn a_union_shares_out_the_weight_of_negative_and_failed_branches_but_not_of_nothing() {
    check("/svc/x=>3*/#/k/a & /#/k/b & 4*/#/k/gone & 2*!", "/svc/x", "a 75%, b 25%");
    check("/svc/x=>3*/#/k/a & $", "/svc/x", "nothing 25%, a 75%");
    check("/svc/x=>(! & ~) | /#/k/c", "/svc/x", "c");
    check("/svc/x=>/#/k/a & (9*/#/k/a & /#/k/b)", "/svc/x", "a 95%, b 5%");
    check("/svc/x=>/#/k/gone & /#/k/a | /#/k/b & /#/k/c", "/svc/x", "a");
}

#[test]
fn a_branch_of_no_weight_gets_requests_only_when_no_other_is_left() {
    check("/svc/x=>/#/k/a & 0*/#/k/b", "/svc/x", "a");
    check("/svc/x=>/#/k/gone & 0*/#/k/b & 0*/#/k/c", "/svc/x", "b 50%, c 50%");
}

#[test]
fn a_loop_is_an_error_that_no_alternative_and_no_union_hides() {
    check("/svc=>/#/k; /svc=>/svc/x", "/svc/a", "TooDeep");
    check("/svc=>/#/k/a & /loop; /loop=>/loop", "/svc/a", "TooDeep");
    check("/svc=>/#/k | /loop; /loop=>/loop", "/svc/a", "a");
}

#[test]
fn a_namer_is_asked_only_when_the_table_has_no_answer() {
    check("/svc=>/#/k; /#/k/a=>/#/k/b", "/svc/a", "b");
    check("/svc=>/#/k; /#/k/a=>/#/k/gone", "/svc/a", "Negative");
    check("/svc=>/#/k; /#/k/a=>~", "/svc/a", "a");
}

#[test]
fn the_namer_takes_a_port_by_name_or_number_under_either_spelling() {
    check("/svc=>/#/io.l5d.k8s/shop/80", "/svc/a", "a");
    check("/svc=>/#/k8s", "/svc/shop/http/a/more", "a");
    for name in ["/svc/shop/grpc/a", "/svc/shop/080/a", "/svc/bank/http/a", "/svc/shop/http", "/svc/\\xff/http/a"] {
        check("/svc=>/#/k8s", name, "Negative");
    }
}

#[test]
fn the_trace_has_each_rewrite_that_was_tried() {
    let table = table("/p => /#/k; /svc => /p; /svc/a => /p/gone | ~");
    let trace = evaluate(&table, &"/svc/a".parse().unwrap(), &Fixed::shop(["a"])).unwrap();
    let line = |step: &Step| format!("{} rule {}: {} is {}", step.depth, step.rule, step.result, show(&step.outcome));
    let expected = [
        "1 rule 2: /p/gone is Negative",
        "2 rule 0: /#/k8s/shop/http/gone is Negative",
        "1 rule 2: ~ is Negative",
        "1 rule 1: /p/a is a",
        "2 rule 0: /#/k8s/shop/http/a is a",
    ];
    assert_eq!(trace.steps.iter().map(line).collect::<Vec<_>>(), expected);
}

#[test]
fn only_names_that_fare_differently_get_an_entry() {
    let text = "/svc => /#/k | /#/k/c; /svc/x => /#/k/c; /svc/y => /#/k/gone; /svc/b => !";
    let compiled = compiled(text, Length::AtMostOne, &Fixed::shop(["a", "b", "c"])).unwrap();
    let line = |entry: &Entry| format!("{} {}", entry.pattern, show_split(&entry.split));
    assert_eq!(compiled.entries.iter().map(line).collect::<Vec<_>>(), ["/a a", "/b nothing", "/* c"]);
}

#[test]
fn each_rule_has_the_best_fate_that_any_name_gave_it() {
    let text = "/svc/a => /#/k/b; /svc => /#/k; /svc/x => /#/k/gone | /$/inet/db/80; /svc/y => !; /svc/z => /svc/z;
                /svc/a/b => /#/k/b; /svc => /#/k8s/shop/htp";
    let compiled = compiled(text, Length::AtMostOne, &Fixed::shop(["a", "b"])).unwrap();
    let fate =
        |fate: &Fate| if let Fate::Negative(Some(names)) = fate { names.to_string() } else { format!("{fate:?}") };
    let expected = ["Unreached", "Binds", "/$/inet/db/80", "Refuses", "Loops", "Unreached", "/#/k8s/shop/htp/*"];
    assert_eq!(compiled.fates.iter().map(fate).collect::<Vec<_>>(), expected);
    assert_eq!(
        compiled.misses.iter().map(Pattern::to_string).collect::<Vec<_>>(),
        ["/#/k8s/shop/htp/z", "/#/k8s/shop/http/gone", "/$/inet"]
    );
    assert_eq!((compiled.bound_names, compiled.too_deep.unwrap().to_string()), (2, "/svc/z".into()));
}
