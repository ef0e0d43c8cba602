//! Regular expressions: the part of RE2's syntax that `regex-syntax` reads the same way, with a bound on the program.

use regex_syntax::ast::parse::ParserBuilder;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassBracketed, ClassSet, ClassSetItem, Flag, Flags, FlagsItemKind, GroupKind, HexLiteralKind,
    Literal, LiteralKind, Repetition, RepetitionKind, RepetitionRange, Span,
};

use super::field::{inside, quoted};
use super::{Checked, Invalid};
use crate::limits;

const DEPTH: u32 = 100;
/// RE2's limit on a counted repetition, and on the product of nested ones.
const REPEATS: u32 = 1_000;
/// The instructions that every program has.
const FRAME: usize = 8;
/// The instructions that match any character outside ASCII, in UTF-8.
const BEYOND_ASCII: usize = 12;
/// The instructions for the other cases of some letters. Even `k` and `s` have one outside ASCII.
const OTHER_CASES: usize = 12;
/// The instructions for a class such as `\w` or `[:punct:]`, or its opposite within ASCII.
const NAMED_CLASS: usize = 6;

/// Checks a regular expression.
pub fn regex(text: &str) -> Checked {
    program_size(text).map(drop).map_err(inside(format_args!("regular expression {}", quoted(text))))
}

/// An upper bound on the instructions that RE2 compiles `text` into.
pub fn program_size(text: &str) -> Result<usize, Invalid> {
    require!((1..=limits::REGEX_BYTES).contains(&text.len()), "it must have 1 to {} bytes", limits::REGEX_BYTES);
    require!(!text.contains(char::is_control), "it must have no line break or other control character");
    let ast = ParserBuilder::new().nest_limit(DEPTH).build().parse(text);
    let ast = ast.map_err(|error| Invalid(format!("at character {}: {}", error.span().start.column, error.kind())))?;
    let size = FRAME + Walk { text, folds: false }.size(&ast, REPEATS)?;
    require!(size <= limits::REGEX_PROGRAM, "it is too complex: shorten it, or lower its counts of repetitions");
    Ok(size)
}

struct Walk<'a> {
    text: &'a str,
    /// Whether case may be ignored here. It stays set beyond the flag's group, which only raises the estimate.
    folds: bool,
}

impl Walk<'_> {
    /// `repeats` is the highest count that the repetitions around `ast` leave for those in it.
    fn size(&mut self, ast: &Ast, repeats: u32) -> Result<usize, Invalid> {
        match ast {
            Ast::Empty(_) => Ok(1),
            Ast::Flags(set) => self.flags(&set.flags).map(|()| 1),
            Ast::Literal(literal) => Ok(self.literal(literal)?.len_utf8() + self.other_cases()),
            Ast::Dot(_) => Ok(2 + BEYOND_ASCII),
            Ast::Assertion(assertion) => match assertion.kind {
                AssertionKind::StartLine
                | AssertionKind::EndLine
                | AssertionKind::StartText
                | AssertionKind::EndText
                | AssertionKind::WordBoundary
                | AssertionKind::NotWordBoundary => Ok(2),
                _ => Err(self.refuse(&assertion.span, r"use \b for the edge of a word, and < or > with no backslash")),
            },
            Ast::ClassUnicode(class) => Err(self.refuse(&class.span, "list the characters")),
            Ast::ClassPerl(class) => Ok(named_class(class.negated) + self.other_cases()),
            Ast::ClassBracketed(class) => self.class(class),
            Ast::Repetition(repetition) => self.repetition(repetition, repeats),
            Ast::Group(group) => {
                match &group.kind {
                    GroupKind::NonCapturing(flags) => self.flags(flags)?,
                    GroupKind::CaptureName { name, .. }
                        if !name.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') =>
                    {
                        return Err(self.refuse(&name.span, "name a group with letters, digits and '_'"));
                    }
                    _ => {}
                }
                Ok(3 + self.size(&group.ast, repeats)?)
            }
            Ast::Alternation(choice) => choice.asts.iter().map(|ast| Ok(2 + self.size(ast, repeats)?)).sum(),
            Ast::Concat(parts) => parts.asts.iter().map(|ast| self.size(ast, repeats)).sum(),
        }
    }

    fn repetition(&mut self, repetition: &Repetition, repeats: u32) -> Result<usize, Invalid> {
        let span = &repetition.op.span;
        if matches!(*repetition.ast, Ast::Repetition(_)) {
            return Err(self.refuse(span, "put a repetition in (?:...) to repeat it"));
        }
        let count = match repetition.op.kind {
            RepetitionKind::Range(
                RepetitionRange::Exactly(count) | RepetitionRange::AtLeast(count) | RepetitionRange::Bounded(_, count),
            ) => count.max(1),
            _ => 1,
        };
        // RE2 takes braces with anything but plain numbers for text.
        let padded = |number: &str| number.len() > 1 && number.starts_with('0');
        let written = self.source(span);
        if written.contains(char::is_whitespace) || written.split(['{', ',', '}']).any(padded) {
            return Err(self.refuse(span, "write a count with no space or leading zero"));
        }
        if count > repeats {
            return Err(self.refuse(span, "a count may be up to 1000, and so may the product of nested counts"));
        }
        Ok((3 + self.size(&repetition.ast, repeats / count)?) * count as usize)
    }

    fn class(&self, class: &ClassBracketed) -> Result<usize, Invalid> {
        let ClassSet::Item(item) = &class.kind else {
            return Err(self.refuse(&class.span, "put a backslash in &&, -- or ~~"));
        };
        // RE2 takes these for the start of a range.
        let listed = &self.source(&class.span)[1 + usize::from(class.negated)..];
        if listed.starts_with("--") || listed.starts_with("]-") {
            return Err(self.refuse(&class.span, "put a backslash before '-' and ']'"));
        }
        Ok(self.item(item)? + self.other_cases() + if class.negated { 1 + BEYOND_ASCII } else { 0 })
    }

    fn item(&self, item: &ClassSetItem) -> Result<usize, Invalid> {
        let ascii = |literal: &Literal| match self.literal(literal)? {
            c if c.is_ascii() => Ok(1 + 2 * usize::from(self.folds)),
            _ => Err(self.refuse(&literal.span, "outside ASCII, write alternatives as (?:a|b)")),
        };
        match item {
            ClassSetItem::Empty(_) => Ok(0),
            ClassSetItem::Literal(literal) => ascii(literal),
            ClassSetItem::Range(range) => ascii(&range.start).and(ascii(&range.end)),
            ClassSetItem::Ascii(class) => Ok(named_class(class.negated)),
            ClassSetItem::Perl(class) => Ok(named_class(class.negated)),
            ClassSetItem::Unicode(class) => Err(self.refuse(&class.span, "list the characters")),
            ClassSetItem::Bracketed(class) => Err(self.refuse(&class.span, "put a backslash before '[' in a class")),
            ClassSetItem::Union(union) => union.items.iter().map(|item| self.item(item)).sum(),
        }
    }

    fn literal(&self, literal: &Literal) -> Result<char, Invalid> {
        match &literal.kind {
            LiteralKind::HexFixed(kind) | LiteralKind::HexBrace(kind) if *kind != HexLiteralKind::X => {
                Err(self.refuse(&literal.span, r"write it as \x{...}"))
            }
            _ => Ok(literal.c),
        }
    }

    fn flags(&mut self, flags: &Flags) -> Checked {
        for item in &flags.items {
            match item.kind {
                FlagsItemKind::Flag(Flag::CaseInsensitive) => self.folds = true,
                FlagsItemKind::Flag(Flag::MultiLine | Flag::DotMatchesNewLine | Flag::SwapGreed)
                | FlagsItemKind::Negation => {}
                FlagsItemKind::Flag(_) => return Err(self.refuse(&item.span, "the flags are i, m, s and U")),
            }
        }
        Ok(())
    }

    fn other_cases(&self) -> usize {
        if self.folds { OTHER_CASES } else { 0 }
    }

    fn source(&self, span: &Span) -> &str {
        &self.text[span.start.offset..span.end.offset]
    }

    fn refuse(&self, span: &Span, remedy: &str) -> Invalid {
        Invalid(format!("at character {}: {} is not supported: {remedy}", span.start.column, quoted(self.source(span))))
    }
}

fn named_class(negated: bool) -> usize {
    NAMED_CLASS + if negated { BEYOND_ASCII } else { 0 }
}
