//! Reads tables and names.
//!
//! ```text
//! table    = rule? (";" rule?)*
//! rule     = prefix "=>" tree
//! tree     = union ("|" union)*
//! union    = weighted ("&" weighted)*
//! weighted = (number "*")? (path | "~" | "!" | "$" | "(" tree ")")
//! ```

use std::str::FromStr;

use super::{Name, Pattern, Rule, Segment, Table, Tree, limits};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Where the text stops making sense, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct SyntaxError {
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
    /// The cause and the remedy.
    pub problem: String,
}

type Parsed<T> = Result<T, SyntaxError>;

impl FromStr for Table {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut cursor = Cursor::new(text)?;
        let mut rules = Vec::new();
        loop {
            while cursor.takes_token(';') {}
            if cursor.rest.is_empty() {
                return Ok(Self { rules });
            }
            rules.push(cursor.rule()?);
            if !cursor.takes_token(';') && !cursor.rest.is_empty() {
                return Err(cursor.expected("';' to end the rule, '|' or '&'"));
            }
        }
    }
}

impl FromStr for Name {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut cursor = Cursor::new(text)?;
        cursor.skip_space();
        let name = cursor.path()?;
        cursor.skip_space();
        if cursor.rest.is_empty() { Ok(name) } else { Err(cursor.expected("the end of the name")) }
    }
}

#[derive(Clone, Copy)]
struct Cursor<'a> {
    rest: &'a str,
    line: usize,
    column: usize,
}

impl<'a> Cursor<'a> {
    fn new(text: &'a str) -> Parsed<Self> {
        let cursor = Self { rest: text.trim_start_matches(BYTE_ORDER_MARK), line: 1, column: 1 };
        if text.len() > limits::TEXT_BYTES {
            return Err(cursor.error(format!("the text is longer than {} bytes; shorten it", limits::TEXT_BYTES)));
        }
        Ok(cursor)
    }

    fn rule(&mut self) -> Parsed<Rule> {
        let line = self.line;
        let part = |cursor: &mut Self| if cursor.takes('*') { Ok(None) } else { cursor.segment().map(Some) };
        let prefix = Pattern(self.segments(part)?);
        self.skip_space();
        if !self.rest.starts_with("=>") {
            return Err(self.expected("'=>' after the prefix"));
        }
        self.advance();
        self.advance();
        Ok(Rule { line, prefix, tree: self.tree(0)? })
    }

    fn tree(&mut self, nesting: usize) -> Parsed<Tree> {
        let mut alternatives = Vec::new();
        loop {
            let mut branches = vec![self.weighted(nesting)?];
            while self.takes_token('&') {
                branches.push(self.weighted(nesting)?);
            }
            alternatives.push(if branches.len() == 1 { branches.remove(0).1 } else { Tree::Union(branches) });
            if !self.takes_token('|') {
                return Ok(if alternatives.len() == 1 {
                    alternatives.remove(0)
                } else {
                    Tree::Alternatives(alternatives)
                });
            }
        }
    }

    fn weighted(&mut self, nesting: usize) -> Parsed<(f64, Tree)> {
        let weight = self.weight()?;
        self.skip_space();
        let start = *self;
        let tree = match self.peek() {
            Some('/') => Tree::Path(self.path()?),
            _ if self.takes('~') => Tree::Negative,
            _ if self.takes('!') => Tree::Fail,
            _ if self.takes('$') => Tree::Empty,
            _ if self.takes('(') => {
                if nesting == limits::NESTING {
                    return Err(start.error(format!("parentheses nest more than {nesting} deep; use another rule")));
                }
                let tree = self.tree(nesting + 1)?;
                if !self.takes_token(')') {
                    let wanted = format!("')' for the '(' at line {}, column {}", start.line, start.column);
                    return Err(self.expected(&wanted));
                }
                tree
            }
            _ => return Err(self.expected("a path that starts with '/', or '(', '~', '!' or '$'")),
        };
        Ok((weight, tree))
    }

    fn weight(&mut self) -> Parsed<f64> {
        self.skip_space();
        let start = *self;
        self.skip_while(|character| character.is_ascii_digit() || character == '.');
        let digits = &start.rest[..start.rest.len() - self.rest.len()];
        if digits.is_empty() {
            return Ok(1.0);
        }
        let Some(weight) = digits.parse().ok().filter(|weight| *weight <= limits::WEIGHT) else {
            return Err(start.error(format!("a weight is a number from 0 to {}, such as 3 or 0.5", limits::WEIGHT)));
        };
        if self.takes_token('*') { Ok(weight) } else { Err(self.expected("'*' after the weight, as in 0.5 * /a")) }
    }

    fn path(&mut self) -> Parsed<Name> {
        let segment = |cursor: &mut Self| match cursor.peek() {
            Some('*') => Err(cursor.error("only a rule's prefix may have '*'; the rest of a name is appended anyway")),
            _ => cursor.segment(),
        };
        self.segments(segment).map(Name)
    }

    fn segments<T>(&mut self, one: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if !self.takes('/') {
            return Err(self.expected("a path that starts with '/'"));
        }
        let mut segments = Vec::new();
        if !self.peek().is_some_and(|next| Segment::is_plain(next) || next == '\\' || next == '*') {
            return Ok(segments);
        }
        loop {
            if segments.len() == limits::PATH_SEGMENTS {
                return Err(self.error(format!("a path has at most {} segments", limits::PATH_SEGMENTS)));
            }
            segments.push(one(self)?);
            if self.takes('/') {
                continue;
            }
            return match self.peek() {
                Some(next) if !next.is_whitespace() && !"=;|&)".contains(next) => Err(self.misplaced(next)),
                _ => Ok(segments),
            };
        }
    }

    fn segment(&mut self) -> Parsed<Segment> {
        let start = *self;
        let mut bytes = Vec::new();
        while let Some(next) = self.peek() {
            match next {
                '\\' => bytes.push(self.escape()?),
                _ if Segment::is_plain(next) => bytes.extend(self.advance().map(|plain| plain as u8)),
                _ => break,
            }
        }
        match bytes.len() {
            0 => Err(self.expected("a segment after '/'")),
            1..=limits::SEGMENT_BYTES => Ok(Segment::new(bytes)),
            _ => Err(start.error(format!("a segment has at most {} bytes", limits::SEGMENT_BYTES))),
        }
    }

    fn escape(&mut self) -> Parsed<u8> {
        let digits = self.rest.strip_prefix("\\x").and_then(|rest| rest.get(..2));
        let digits = digits.filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        let byte = byte.ok_or_else(|| self.error("an escape is \\x and two hexadecimal digits, such as \\x2f"))?;
        for _ in 0.."\\xNN".len() {
            self.advance();
        }
        Ok(byte)
    }

    fn skip_space(&mut self) {
        self.skip_while(char::is_whitespace);
        while self.takes('#') {
            self.skip_while(|character| character != '\n' && character != '\r');
            self.skip_while(char::is_whitespace);
        }
    }

    fn skip_while(&mut self, holds: impl Fn(char) -> bool) {
        while self.peek().is_some_and(&holds) {
            self.advance();
        }
    }

    fn takes_token(&mut self, token: char) -> bool {
        self.skip_space();
        self.takes(token)
    }

    fn takes(&mut self, character: char) -> bool {
        self.peek() == Some(character) && self.advance().is_some()
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn advance(&mut self) -> Option<char> {
        let character = self.peek()?;
        self.rest = &self.rest[character.len_utf8()..];
        if character == '\n' || (character == '\r' && !self.rest.starts_with('\n')) {
            (self.line, self.column) = (self.line + 1, 1);
        } else {
            self.column += 1;
        }
        Some(character)
    }

    fn misplaced(&self, character: char) -> SyntaxError {
        if character == '*' || character == '\\' || Segment::is_plain(character) {
            return self.error("'*' stands for a whole segment of a prefix, and cannot be part of one");
        }
        let escaped = Segment::new(character.to_string());
        self.error(format!("a path cannot hold {character:?}; end a rule with ';', or write it as {escaped}"))
    }

    fn expected(&self, wanted: &str) -> SyntaxError {
        let found = self.peek().map_or_else(|| "the end".to_owned(), |next| format!("{next:?}"));
        self.error(format!("expected {wanted}, but found {found}"))
    }

    fn error(&self, problem: impl Into<String>) -> SyntaxError {
        SyntaxError { line: self.line, column: self.column, problem: problem.into() }
    }
}
