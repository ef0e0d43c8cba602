//! Delegation tables, as Finagle and Linkerd 1 have them: rules that rewrite a name until a namer binds it.
//!
//! ```text
//! text ──parse──▶ Table ──┬── evaluate(one name) ──▶ Outcome, and each rewrite on the way
//!                         └── compile(all names) ──▶ ordered patterns, each with its Shares
//! ```
//!
//! Both ask a [`Directory`] which Services exist. They walk the table in different ways on purpose, so that tests can
//! hold one against the other. [`router`] applies them to a Router.

mod compile;
mod evaluate;
pub mod limits;
mod name;
mod namer;
mod outcome;
mod parse;
mod probe;
pub mod router;
mod table;
#[cfg(test)]
mod tests;
mod trie;

pub use self::compile::{Compiled, Entry, compile};
pub use self::evaluate::{Step, Trace, evaluate};
pub use self::name::{Name, Pattern, Segment};
pub use self::namer::{Directory, Port, Target, has_namer};
pub use self::outcome::{Outcome, Split};
pub use self::parse::SyntaxError;
pub use self::probe::{Fate, Length, Names};
pub use self::table::{Rule, Table, Tree};
