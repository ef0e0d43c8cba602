//! Random damage to DER: to its bytes, and to its structure with all lengths kept right.

use rand::RngExt;
use rand::rngs::StdRng;

const TAGS: [u8; 24] = [
    0x01, 0x02, 0x03, 0x04, 0x05, 0x06, 0x0a, 0x0c, 0x12, 0x13, 0x14, 0x16, 0x17, 0x18, 0x1c, 0x1e, 0x30, 0x31, 0x80,
    0x82, 0x86, 0x87, 0xa0, 0xa4,
];
/// Values at which parsers tend to differ.
const BYTES: [u8; 9] = [0, 1, 2, b'*', b'0', b'9', 0x7f, 0x80, 0xff];

#[derive(Clone)]
struct Element {
    tag: u8,
    /// The contents that precede the children, or all contents if there are no children.
    bytes: Vec<u8>,
    children: Vec<Element>,
    /// Whether the length takes more bytes than DER allows.
    padded_length: bool,
}

/// Returns `der` with one random change, and what that change was.
pub fn mutate(rng: &mut StdRng, der: &[u8]) -> (Vec<u8>, String) {
    if rng.random_bool(0.2) {
        let mut der = der.to_vec();
        let change = change_bytes(rng, &mut der);
        return (der, change);
    }
    let mut tree = parse(der).unwrap();
    let paths = paths(&tree);
    let path = &paths[rng.random_range(0..paths.len())];
    let (at, parents) = path.split_last().unwrap();
    let siblings = parents.iter().fold(&mut tree, |siblings, parent| &mut siblings[*parent].children);
    let tag = siblings[*at].tag;
    let change = change_element(rng, siblings, *at);
    (encode(&tree), format!("element {path:?} with tag {tag:#x}: {change}"))
}

fn change_bytes(rng: &mut StdRng, bytes: &mut Vec<u8>) -> String {
    let byte = BYTES[rng.random_range(0..BYTES.len())];
    // The ends hold signs, paddings and terminators.
    let at = [0, bytes.len().saturating_sub(1), rng.random_range(0..=bytes.len())][rng.random_range(0..5).min(2)];
    match rng.random_range(0..6) {
        0 | 1 if at < bytes.len() => bytes[at] ^= 1 << rng.random_range(0..8),
        2 if at < bytes.len() => bytes[at] = byte,
        3 if at < bytes.len() => drop(bytes.remove(at)),
        4 if at < bytes.len() => bytes.truncate(at),
        _ => bytes.insert(at, byte),
    }
    format!("bytes changed at {at}")
}

fn change_element(rng: &mut StdRng, siblings: &mut Vec<Element>, at: usize) -> String {
    let (tag, last) = (TAGS[rng.random_range(0..TAGS.len())], siblings.len() - 1);
    let element = &mut siblings[at];
    let (what, ()) = match rng.random_range(0..12) {
        0 => ("removed", drop(siblings.remove(at))),
        1 => ("repeated", siblings.insert(at, siblings[at].clone())),
        2 => ("swapped with the last", siblings.swap(at, last)),
        3 => ("followed by another", siblings.insert(at + 1, primitive(tag, &[]))),
        4 => ("emptied", *element = primitive(element.tag, &[])),
        5 => ("length padded", element.padded_length = true),
        6 | 7 => ("retagged", element.tag = tag),
        _ => {
            *element = primitive(element.tag, &contents(element));
            return change_bytes(rng, &mut element.bytes);
        }
    };
    what.to_owned()
}

fn primitive(tag: u8, bytes: &[u8]) -> Element {
    Element { tag, bytes: bytes.to_vec(), children: Vec::new(), padded_length: false }
}

/// The indexes that lead to each element of a tree.
fn paths(elements: &[Element]) -> Vec<Vec<usize>> {
    let below = |(at, element): (usize, &Element)| {
        paths(&element.children).into_iter().chain([Vec::new()]).map(move |path| [vec![at], path].concat())
    };
    elements.iter().enumerate().flat_map(below).collect()
}

/// Also descends into strings of bits and bytes that hold DER, as extensions and keys do.
fn parse(mut der: &[u8]) -> Option<Vec<Element>> {
    let mut elements = Vec::new();
    while !der.is_empty() {
        let (tag, length, rest) = match *der {
            [tag, length @ 0..=0x7f, ref rest @ ..] | [tag, 0x81, length, ref rest @ ..] => (tag, length.into(), rest),
            [tag, 0x82, high, low, ref rest @ ..] => (tag, u16::from_be_bytes([high, low]), rest),
            _ => return None,
        };
        let (contents, rest) = rest.split_at_checked(length.into())?;
        let (unused_bits, inner) = contents.split_at_checked((tag == 0x03).into())?;
        elements.push(match parse(inner).filter(|_| tag & 0x20 != 0 || matches!(tag, 0x03 | 0x04)) {
            Some(children) => Element { children, ..primitive(tag, unused_bits) },
            None => primitive(tag, contents),
        });
        der = rest;
    }
    Some(elements)
}

fn contents(element: &Element) -> Vec<u8> {
    [element.bytes.clone(), encode(&element.children)].concat()
}

fn encode(elements: &[Element]) -> Vec<u8> {
    let encode = |element: &Element| {
        let contents = contents(element);
        let length = match u16::try_from(contents.len()).unwrap().to_be_bytes() {
            [high, low] if element.padded_length => vec![0x83, 0, high, low],
            [0, low @ 0..=0x7f] => vec![low],
            [0, low] => vec![0x81, low],
            [high, low] => vec![0x82, high, low],
        };
        [vec![element.tag], length, contents].concat()
    };
    elements.iter().flat_map(encode).collect()
}
