//! What a table may cost, in steps.

use super::limits::Exceeded;
use super::*;

/// `/svc` leads to the Service `a` in this many lookups, with each rule's result wrapped by `wrap`.
fn chain(lookups: usize, wrap: impl Fn(String) -> String) -> String {
    let links: String = (2..lookups - 1).map(|n| format!("/n{n} => {};", wrap(format!("/n{}", n + 1)))).collect();
    format!("/svc => /n2; {links} /n{} => /#/k/a", lookups - 1)
}

fn both(text: &str) -> (Result<String, Exceeded>, Result<String, Exceeded>) {
    let services = Fixed::shop(["a"]);
    let direct = evaluate(&table(text), &"/svc/x".parse().unwrap(), &services).map(|trace| show(&trace.outcome));
    (direct, compiled(text, Length::Any, &services).map(|compiled| show_split(&compiled.bare)))
}

#[test]
fn a_chain_may_have_a_hundred_lookups_and_no_more() {
    assert_eq!(both(&chain(100, |next| next)), (Ok("a".into()), Ok("a".into())));
    assert_eq!(both(&chain(101, |next| next)), (Ok("TooDeep".into()), Ok("nothing".into())));
}

#[test]
fn the_longest_chain_of_the_deepest_trees_fits_the_stack_of_a_thread() {
    let nest = |next| (0..limits::NESTING).fold(format!("~ | ~ & {next}"), |inner, _| format!("~ | ~ & ({inner})"));
    let text = chain(100, nest);
    let thread = std::thread::Builder::new().stack_size(2 << 20).spawn(move || both(&text));
    assert_eq!(thread.unwrap().join().unwrap(), (Ok("a".into()), Ok("a".into())));
}

#[test]
fn a_loop_ends_at_its_first_chain_however_it_branches() {
    for text in ["/svc => /svc", "/svc => /svc/x", "/svc => /svc & /svc & /svc", "/ => /a | /b"] {
        let compiled = compiled(text, Length::Any, &Fixed::shop(["a"])).unwrap();
        assert!(compiled.too_deep.is_some() && compiled.steps < 10_000, "{text}: {}", compiled.steps);
    }
}

#[test]
fn a_table_that_doubles_at_each_lookup_runs_out_of_steps() {
    let text = chain(60, |next| format!("{next}/l & {next}/r"));
    assert_eq!(both(&text), (Err(Exceeded::Steps), Err(Exceeded::Steps)));
}

#[test]
fn a_table_that_tells_endless_names_apart_is_refused() {
    for text in ["/svc => /#/k; /svc/* => /svc", "/svc => /#/k; /svc/l => /svc; /svc/r => /svc"] {
        assert_eq!(compiled(text, Length::Any, &Fixed::shop(["a"])), Err(Exceeded::NameSegments));
    }
    let text = "/svc => /#/k; /svc/l => /svc; /svc/m => /svc; /svc/r => /svc";
    assert_eq!(compiled(text, Length::Exactly(16), &Fixed::shop(["a"])), Err(Exceeded::Steps));
}

#[test]
fn work_grows_in_step_with_the_services_and_the_rules() {
    let steps = |count: usize| {
        let names: Vec<_> = (0..count).map(|n| format!("s{n}")).collect();
        let canaries: String = names.iter().map(|name| format!("/svc/{name}=>9*/p/{name}&/p/s0;")).collect();
        let compiled = compiled(&format!("/p=>/#/k; /svc=>/p; {canaries}"), Length::AtMostOne, &Fixed::shop(&names));
        assert_eq!(compiled.as_ref().unwrap().bound_names, count);
        compiled.unwrap().steps
    };
    let (few, many) = (steps(100), steps(1_000));
    assert!(many <= few * 10 && many < limits::STEPS / 10, "{few} and {many}");
}
