//! Strict DER. The X.509 parser forgives wrong tags and skips what it cannot read, and BoringSSL does neither.

pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const SEQUENCE: u8 = 0x30;
/// The explicit tag `[0]`.
pub const FIRST_OPTION: u8 = 0xa0;
pub const DNS_NAME: u8 = 0x82;
pub const URI: u8 = 0x86;
pub const IP_ADDRESS: u8 = 0x87;

const BOOLEAN: u8 = 0x01;
const NULL: u8 = 0x05;
const OID: u8 = 0x06;
const UTF8_STRING: u8 = 0x0c;
const NUMERIC_STRING: u8 = 0x12;
const PRINTABLE_STRING: u8 = 0x13;
const T61_STRING: u8 = 0x14;
const IA5_STRING: u8 = 0x16;
const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;
const BMP_STRING: u8 = 0x1e;
const SET: u8 = 0x31;
const EMAIL: u8 = 0x81;
const REGISTERED_ID: u8 = 0x88;
const EXTENSIONS: u8 = 0xa3;
const DIRECTORY_NAME: u8 = 0xa4;
const VERSION_3: &[u8] = &[INTEGER, 1, 2];

/// A tag and its contents.
pub type Element<'a> = (u8, &'a [u8]);

/// The elements of the one sequence that `der` is.
pub fn sequence(der: &[u8]) -> Option<Vec<Element<'_>>> {
    if let [(SEQUENCE, contents)] = elements(der)?[..] { elements(contents) } else { None }
}

/// Whether `der` is a certificate of version 3, or of version 1, in exactly the form of RFC 5280.
pub fn is_certificate(der: &[u8]) -> bool {
    matches!(sequence(der).as_deref(), Some(&[body, algorithm, (BIT_STRING, [0, ..])])
        if holds(SEQUENCE, body, is_body) && is_algorithm(algorithm))
}

/// Whether `der` is a string of bits whose first is set.
pub fn has_first_bit(der: &[u8]) -> bool {
    matches!(elements(der).as_deref(), Some(&[bits @ (BIT_STRING, [_, 0x80..=0xff, ..])]) if is_value(bits))
}

/// Whether `name` is a well-formed alternative name. BoringSSL drops all of a certificate's names if one is not.
pub fn is_alternative_name(name: Element<'_>) -> bool {
    let is_one_value = |inside: &[Element]| matches!(inside, &[value] if is_value(value));
    let is_other =
        |fields: &[Element]| matches!(fields, &[id, value] if is_oid(id) && holds(FIRST_OPTION, value, is_one_value));
    matches!(name.0, EMAIL | DNS_NAME | URI | IP_ADDRESS)
        || (name.0 == REGISTERED_ID && is_oid((OID, name.1)))
        || holds(DIRECTORY_NAME, name, |inside| matches!(inside, &[name] if is_name(name)))
        || holds(FIRST_OPTION, name, is_other)
}

/// Whether what follows the key in PKCS #8 is nothing, or well-formed attributes such as Windows adds.
pub fn are_key_attributes(rest: &[Element<'_>]) -> bool {
    let are_values = |values: &[Element]| values.iter().copied().all(is_value);
    let is_attribute = |fields: &[Element]| matches!(fields, &[id, set] if is_oid(id) && holds(SET, set, are_values));
    let all = |list: &[Element]| list.iter().all(|one| holds(SEQUENCE, *one, is_attribute));
    rest.len() <= 1 && rest.iter().all(|tagged| holds(FIRST_OPTION, *tagged, all))
}

/// Whether `value` is well-formed, and of a type that is in use where any type is allowed.
fn is_value(value: Element<'_>) -> bool {
    match value {
        (BIT_STRING, [unused @ 0..=7, .., last]) => last.trailing_zeros() >= u32::from(*unused),
        _ => matches!(value.0, OCTET_STRING | SEQUENCE) || is_text(value) || is_oid(value),
    }
}

fn is_body(body: &[Element<'_>]) -> bool {
    let fields = match body {
        [(FIRST_OPTION, VERSION_3), fields @ .., last @ (EXTENSIONS, _)] if are_extensions(*last) => fields,
        [(FIRST_OPTION, VERSION_3), fields @ ..] | fields => fields,
    };
    let &[(INTEGER, serial), algorithm, issuer, validity, subject, key] = fields else { return false };
    let is_key = |key: &[Element]| matches!(key, &[algorithm, (BIT_STRING, [0, ..])] if is_algorithm(algorithm));
    !matches!(serial, [] | [0, 0..=0x7f, ..] | [0xff, 0x80..=0xff, ..])
        && is_algorithm(algorithm)
        && is_name(issuer)
        && holds(SEQUENCE, validity, |times| matches!(times, &[start, end] if is_time(start) && is_time(end)))
        && is_name(subject)
        && holds(SEQUENCE, key, is_key)
}

fn are_extensions(tagged: Element<'_>) -> bool {
    let is_extension = |fields: &[Element]| match fields {
        &[id, (OCTET_STRING, _)] | &[id, (BOOLEAN, [0 | 0xff]), (OCTET_STRING, _)] => is_oid(id),
        _ => false,
    };
    let all = |list: &[Element]| list.iter().all(|one| holds(SEQUENCE, *one, is_extension));
    holds(EXTENSIONS, tagged, |inside| matches!(inside, &[list] if holds(SEQUENCE, list, all)))
}

fn is_algorithm(algorithm: Element<'_>) -> bool {
    holds(SEQUENCE, algorithm, |fields| match *fields {
        [id] | [id, (NULL, []) | (SEQUENCE, _)] => is_oid(id),
        [id, curve] => is_oid(id) && is_oid(curve),
        _ => false,
    })
}

fn is_name(name: Element<'_>) -> bool {
    let is_attribute = |fields: &[Element]| matches!(fields, &[id, value] if is_oid(id) && is_text(value));
    let is_part = |part: &[Element]| !part.is_empty() && part.iter().all(|one| holds(SEQUENCE, *one, is_attribute));
    holds(SEQUENCE, name, |parts| parts.iter().all(|part| holds(SET, *part, is_part)))
}

fn is_text((tag, text): Element<'_>) -> bool {
    let is_character =
        |unit: &[u8]| !matches!(unit, [_] | [0xd8..=0xdf, _] | [0xfd, 0xd0..=0xef] | [0xff, 0xfe..=0xff]);
    let is_reserved = |c: char| ('\u{fdd0}'..='\u{fdef}').contains(&c) || u32::from(c) & 0xfffe == 0xfffe;
    match tag {
        UTF8_STRING => str::from_utf8(text).is_ok_and(|text| !text.contains(is_reserved)),
        BMP_STRING => text.chunks(2).all(is_character),
        _ => matches!(tag, NUMERIC_STRING | PRINTABLE_STRING | T61_STRING | IA5_STRING),
    }
}

fn is_time(time: Element<'_>) -> bool {
    let (length, digits) = match time {
        (UTC_TIME, [digits @ .., b'Z']) => (12, digits),
        (GENERALIZED_TIME, [digits @ .., b'Z']) => (14, digits),
        _ => return false,
    };
    digits.len() == length && digits.iter().all(u8::is_ascii_digit)
}

fn is_oid((tag, bytes): Element<'_>) -> bool {
    let mut numbers = bytes.split_inclusive(|byte| *byte < 0x80);
    tag == OID && matches!(bytes, [.., 0..=0x7f]) && numbers.all(|number| !number.starts_with(&[0x80]))
}

/// Whether `element` has this tag, and the elements in it pass `check`.
fn holds(tag: u8, element: Element<'_>, check: impl FnOnce(&[Element<'_>]) -> bool) -> bool {
    element.0 == tag && elements(element.1).is_some_and(|inside| check(&inside))
}

fn elements(mut der: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut found = Vec::new();
    while !der.is_empty() {
        let (tag, length, rest) = match der {
            [tag, length @ 0..=0x7f, rest @ ..] | [tag, 0x81, length @ 0x80..=0xff, rest @ ..] => {
                (tag, usize::from(*length), rest)
            }
            [tag, 0x82, high @ 1..=0xff, low, rest @ ..] => (tag, usize::from(u16::from_be_bytes([*high, *low])), rest),
            _ => return None,
        };
        let (contents, rest) = rest.split_at_checked(length)?;
        found.push((*tag, contents));
        der = rest;
    }
    Some(found)
}
