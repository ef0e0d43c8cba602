//! YAML as a tree of text with line numbers. Scalars stay as they were typed, so `1.10` and `no` keep their spelling.

use std::collections::HashMap;
use std::fmt;

use fairlead_proto::validate::quoted;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

const DEPTH: usize = 16;
/// Counts an anchor's nodes each time that it is used.
const NODES: usize = 50_000;

/// What is wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub line: usize,
    pub cause: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<Field>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub line: usize,
    pub name: String,
    pub node: Node,
}

impl Node {
    pub fn fault(&self, cause: impl Into<String>) -> Fault {
        Fault { line: self.line, cause: cause.into() }
    }
}

impl Field {
    pub fn fault(&self, cause: impl Into<String>) -> Fault {
        Fault { line: self.line, cause: cause.into() }
    }
}

/// The documents of `text`, without the empty ones.
pub fn documents(text: &str) -> Result<Vec<Node>, Fault> {
    let text = text.trim_start_matches('\u{feff}');
    let (mut open, mut documents) = (Vec::<Open>::new(), Vec::new());
    let (mut anchors, mut count) = (HashMap::<usize, (Node, usize)>::new(), 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| syntax(text, error.marker().line(), error.info()))?;
        let (line, before) = (span.start.line(), count);
        let fault = |cause: &str| Fault { line, cause: cause.into() };
        let (node, anchor, before) = match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                count += 1;
                open.push(Open { line, anchor, before, children: Vec::new() });
                if open.len() > DEPTH {
                    return Err(fault("this is nested too deeply"));
                }
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { line, anchor, before, children }) = open.pop() else { continue };
                let value = if event == Event::SequenceEnd { Value::List(children) } else { map(children)? };
                (Node { line, value }, anchor, before)
            }
            Event::Scalar(text, style, anchor, _) => {
                count += 1 + text.len() / 64;
                let null = style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (Node { line, value: if null { Value::Null } else { Value::Text(text.into_owned()) } }, anchor, before)
            }
            Event::Alias(anchor) => {
                let (node, size) = anchors.get(&anchor).ok_or_else(|| fault("this alias is inside its own anchor"))?;
                count += size;
                (node.clone(), 0, before)
            }
            _ => continue,
        };
        if count > NODES {
            return Err(fault("this is too long, or repeats its anchors too often"));
        }
        if anchor != 0 {
            anchors.insert(anchor, (node.clone(), count - before));
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if matches!(node.value, Value::Null) => {}
            None => documents.push(node),
        }
    }
    Ok(documents)
}

/// A list or a map that has not ended yet.
struct Open {
    line: usize,
    anchor: usize,
    /// How many nodes came before it.
    before: usize,
    children: Vec<Node>,
}

fn map(children: Vec<Node>) -> Result<Value, Fault> {
    let (mut children, mut lines) = (children.into_iter(), HashMap::new());
    let (mut fields, mut merged) = (Vec::new(), Vec::new());
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        let Value::Text(name) = key.value else { return Err(key.fault("a key must be plain text")) };
        let field = Field { line: key.line, name, node };
        if let Some(first) = lines.insert(field.name.clone(), field.line) {
            let name = quoted(&field.name);
            return Err(field.fault(format!("{name} is already on line {first}: remove one, or start a set with '- '")));
        }
        match field.node.value {
            Value::Map(inner) if field.name == "<<" => merged = inner,
            _ => fields.push(field),
        }
    }
    fields.extend(merged.into_iter().filter(|field| !lines.contains_key(&field.name)));
    Ok(Value::Map(fields))
}

/// The parser reports an unclosed bracket at the end of the text, which may be past the last line.
fn syntax(text: &str, line: usize, cause: &str) -> Fault {
    let line = line.min(text.lines().count()).max(1);
    let pasted = text.lines().nth(line - 1).is_some_and(|line| line.contains('\u{a0}'));
    let cause = if pasted { "it has a no-break space where a plain one belongs" } else { cause };
    Fault { line, cause: format!("this is not YAML ({cause})") }
}
