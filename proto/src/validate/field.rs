//! Checks of single fields that every kind has, and the wording of their messages.

use std::fmt::Display;
use std::hash::Hash;
use std::io;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde::Serialize;

use super::{Checked, Invalid};
use crate::{Family, Origin, SourceRanges, limits, names};

pub const PORTS: RangeInclusive<u32> = 1..=65_535;
pub const OPTIONAL_PORTS: RangeInclusive<u32> = 0..=65_535;

/// Checks the origin of an object.
pub fn origin(origin: &Origin) -> Checked {
    let word =
        |text: &str| (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    require!(word(&origin.kind), "origin.kind must be the name of a kind");
    require!(names::is_dns_label(&origin.namespace), "origin.namespace must be a valid namespace");
    require!(names::is_dns_subdomain(&origin.name), "origin.name must be a valid name");
    require!(word(&origin.uid), "origin.uid must be a UID");
    Ok(())
}

pub fn source_ranges(ranges: Option<&SourceRanges>) -> Checked {
    networks(ranges.map_or(&[], |ranges| &ranges.cidrs))
}

pub fn networks(cidrs: &[String]) -> Checked {
    within("the number of source ranges", cidrs.len(), 0..=limits::SOURCE_RANGES)?;
    for cidr in cidrs {
        let plain = cidr.parse::<IpNet>().is_ok_and(|net| net.addr() == net.addr().to_canonical());
        require!(plain, "source range {} must be a network such as 192.0.2.0/24", quoted(cidr));
    }
    Ok(())
}

pub fn families(families: &[i32]) -> Checked {
    let known = |family: &i32| Family::try_from(*family).is_ok_and(|family| family != Family::Unspecified);
    require!(!families.is_empty() && families.iter().all(known), "families must list IPv4, IPv6 or both");
    distinct("families", families)
}

/// Reads an IP address. IPv4 written as IPv6 is refused, since it would slip past every check of IPv4 ranges.
pub fn ip(text: &str) -> Result<IpAddr, Invalid> {
    let address = text.parse::<IpAddr>().ok().filter(|address| *address == address.to_canonical());
    address.ok_or_else(|| Invalid(format!("{} must be a plain IPv4 or IPv6 address", quoted(text))))
}

pub fn label(field: &str, text: &str) -> Checked {
    require!(names::is_dns_label(text), "{field} {} must be up to 63 lower-case letters, digits or '-'", quoted(text));
    Ok(())
}

/// Reads an enumeration, which a newer agent may have extended.
pub fn known<T: TryFrom<i32>>(what: &str, number: i32) -> Result<T, Invalid> {
    T::try_from(number).map_err(|_| Invalid(format!("{what} is unknown to this hub: upgrade the hub")))
}

/// Checks that the API server has room for `spec`, whose JSON can be many times the size of its encoding.
pub fn storable(spec: &impl Serialize) -> Checked {
    struct Count(usize);
    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            // Go writes these as \uXXXX, and likewise two separators whose UTF-8 starts with E2.
            let escaped = bytes.iter().filter(|byte| matches!(byte, b'<' | b'>' | b'&' | 0xe2)).count();
            self.0 += bytes.len() + 5 * escaped;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut count = Count(0);
    serde_json::to_writer(&mut count, spec).map_err(|cause| Invalid(format!("it cannot be stored: {cause}")))?;
    let most = limits::STORED_BYTES;
    require!(count.0 <= most, "it takes {} bytes to store, and may take {most}: split it up", count.0);
    Ok(())
}

/// Checks the length of a list and each of its entries.
pub fn each<T>(field: &str, list: &[T], most: usize, mut check: impl FnMut(&T) -> Checked) -> Checked {
    require!(list.len() <= most, "the number of {field} must be from 0 to {most}, not {}", list.len());
    for (index, one) in list.iter().enumerate() {
        check(one).map_err(inside(format_args!("{field}[{index}]")))?;
    }
    Ok(())
}

/// Checks a field if it is there.
pub fn optional<T>(field: &str, value: &Option<T>, check: impl FnOnce(&T) -> Checked) -> Checked {
    value.as_ref().map_or(Ok(()), check).map_err(inside(field))
}

/// Checks some text if there is any.
pub fn unless_empty(text: &str, check: impl FnOnce(&str) -> Checked) -> Checked {
    if text.is_empty() { Ok(()) } else { check(text) }
}

/// The value of a field that must be set.
pub fn present<'a, T>(field: &str, value: &'a Option<T>) -> Result<&'a T, Invalid> {
    value.as_ref().ok_or_else(|| Invalid(format!("{field} must be set")))
}

/// Checks that a number lies in its range.
pub fn within<T: PartialOrd + Display>(what: &str, value: T, range: RangeInclusive<T>) -> Checked {
    require!(range.contains(&value), "{what} must be from {} to {}, not {value}", range.start(), range.end());
    Ok(())
}

pub fn distinct<T: Hash + Eq + Display>(what: &str, values: impl IntoIterator<Item = T>) -> Checked {
    let mut seen = std::collections::HashSet::new();
    match values.into_iter().find_map(|value| seen.replace(value)) {
        Some(twice) => Err(Invalid(format!("{what} must not have {twice} twice"))),
        None => Ok(()),
    }
}

/// Puts the name of the enclosing part in front of an error.
pub fn inside(place: impl Display) -> impl FnOnce(Invalid) -> Invalid {
    move |Invalid(cause)| Invalid(format!("{place}: {cause}"))
}

/// A sender's text, cut and escaped so that it is safe in a message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}
