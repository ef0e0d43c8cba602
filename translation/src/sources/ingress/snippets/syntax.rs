//! Reads nginx's configuration language. Each error is a clause.

use std::iter::Peekable;
use std::str::Chars;

use crate::annotations::Parsed;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Directive {
    /// The name, and then the arguments.
    pub words: Vec<String>,
    pub block: Option<Vec<Directive>>,
}

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    /// `;`, `{` or `}`.
    Sign(char),
}

/// The deepest that blocks may lie within each other.
const DEPTH: usize = 4;

pub(super) fn parse(text: &str) -> Parsed<Vec<Directive>> {
    block(&mut tokens(text)?.into_iter(), 0)
}

/// The arguments of one directive.
pub(in crate::sources::ingress) fn words(text: &str) -> Parsed<Vec<String>> {
    let word = |token| match token {
        Token::Word(word) => Ok(word),
        Token::Sign(sign) => Err(format!("put text with a '{sign}' in quotes")),
    };
    tokens(text)?.into_iter().map(word).collect()
}

fn block(tokens: &mut impl Iterator<Item = Token>, depth: usize) -> Parsed<Vec<Directive>> {
    let (mut all, mut words) = (Vec::new(), Vec::new());
    loop {
        match tokens.next() {
            Some(Token::Word(word)) => words.push(word),
            Some(Token::Sign(';')) if !words.is_empty() => {
                all.push(Directive { words: std::mem::take(&mut words), block: None })
            }
            Some(Token::Sign('{')) if !words.is_empty() && depth < DEPTH => {
                all.push(Directive { words: std::mem::take(&mut words), block: Some(block(tokens, depth + 1)?) });
            }
            Some(Token::Sign('}')) if words.is_empty() && depth > 0 => return Ok(all),
            None if words.is_empty() && depth == 0 => return Ok(all),
            Some(Token::Sign(sign)) => return Err(format!("it has a stray '{sign}'")),
            None => return Err(format!("it lacks a final '{}'", if words.is_empty() { '}' } else { ';' })),
        }
    }
}

fn tokens(text: &str) -> Parsed<Vec<Token>> {
    let (mut rest, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(&first) = rest.peek() {
        match first {
            '#' => while rest.next_if(|c| *c != '\n').is_some() {},
            ';' | '{' | '}' => tokens.extend(rest.next().map(Token::Sign)),
            _ if first.is_whitespace() => drop(rest.next()),
            _ => tokens.push(Token::Word(word(&mut rest)?)),
        }
    }
    Ok(tokens)
}

fn word(rest: &mut Peekable<Chars>) -> Parsed<String> {
    let (quote, mut word) = (rest.next_if(|c| ['"', '\''].contains(c)), String::new());
    loop {
        // Outside quotes, a brace ends a word unless it starts a variable's name.
        let ends = |c: char| c.is_whitespace() || c == ';' || (c == '{' && !word.ends_with('$'));
        match rest.next_if(|c| quote.is_some() || !ends(*c)) {
            None if quote.is_some() => return Err("a quote is not closed".into()),
            None => return Ok(word),
            Some(c) if Some(c) == quote => return Ok(word),
            Some('\\') => match rest.next() {
                Some(c @ ('"' | '\'' | '\\')) => word.push(c),
                Some('n') => word.push('\n'),
                Some('r') => word.push('\r'),
                Some('t') => word.push('\t'),
                other => word.extend(['\\'].into_iter().chain(other)),
            },
            Some(c) => word.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(directives: &[Directive]) -> String {
        let one = |it: &Directive| {
            it.words.join("|") + &it.block.as_deref().map_or(";".into(), |block| format!("{{{}}}", shown(block)))
        };
        directives.iter().map(one).collect()
    }

    #[test]
    fn quotes_comments_and_blocks_are_read_as_nginx_reads_them() {
        let text =
            "# it's; a comment\r\nadd_header X 'y;\\'z' always;a \"\" b#c ${d}e;\nlocation ~ \\.php${ deny all; }";
        let text = text.replace("php${", "php$ {");
        assert_eq!(
            shown(&parse(&text).unwrap()),
            r"add_header|X|y;'z|always;a||b#c|${d}e;location|~|\.php${deny|all;}"
        );
    }

    #[test]
    fn text_that_nginx_would_refuse_is_refused() {
        for text in ["a", "a {", "a; }", ";", "a 'b;", "a { b }", "{ a; }", &"a {".repeat(100_000)] {
            assert!(parse(text).is_err(), "{:.20}", text);
        }
    }
}
