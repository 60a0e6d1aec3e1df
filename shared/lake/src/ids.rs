//! The names of things in a lake. Each is checked once, where it is parsed.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Text that is not the id it was taken for.
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a {what} id")]
pub struct BadId {
    what: &'static str,
    text: String,
}

// Only the spelling that `Display` gives is taken, so that an id has one key.
fn hex(text: &str, digits: usize) -> Option<u128> {
    let add = |bits: u128, digit: char| {
        Some(bits << 4 | u128::from(digit.to_digit(16).filter(|_| !digit.is_ascii_uppercase())?))
    };
    text.chars().try_fold(0, add).filter(|_| text.len() == digits)
}

fn decimal<N: FromStr>(text: &str) -> Option<N> {
    text.parse().ok().filter(|_| text == "0" || !text.starts_with(['0', '+']))
}

/// Gives a type with `Display` and `parse` its `FromStr`, and its form in records.
macro_rules! text_id {
    ($id:ty, $what:literal) => {
        impl FromStr for $id {
            type Err = BadId;
            fn from_str(text: &str) -> Result<Self, BadId> {
                Self::parse(text).ok_or_else(|| BadId { what: $what, text: text.to_owned() })
            }
        }
        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
        impl Serialize for $id {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }
        impl<'de> Deserialize<'de> for $id {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Names an arrival, and the delivery made of it.
///
/// Every replica derives the same id from a listing alone. The last digits follow from the file's
/// base name, so that a listing of ids also finds the deliveries of one name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeliveryId {
    arrival: u64,
    name: u32,
}

impl DeliveryId {
    /// The id of what arrived at `key`, where `identity` tells this arrival from others there.
    pub fn of(key: &str, identity: &str) -> Self {
        let base_name = key.rsplit('/').next().unwrap_or(key);
        Self { arrival: digest(&format!("{key}\n{identity}")), name: digest(base_name) as u32 }
    }

    /// False if this delivery's file has another base name; true if it very likely has this one.
    pub fn may_be_named(&self, base_name: &str) -> bool {
        self.name == digest(base_name) as u32
    }

    fn parse(text: &str) -> Option<Self> {
        hex(text, 24).map(|bits| Self { arrival: (bits >> 32) as u64, name: bits as u32 })
    }
}

fn digest(text: &str) -> u64 {
    let mut bytes = [0; 8];
    blake3::Hasher::new().update(text.as_bytes()).finalize_xof().fill(&mut bytes);
    u64::from_be_bytes(bytes)
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:08x}", self.arrival, self.name)
    }
}
text_id!(DeliveryId, "delivery");

/// Names one of a dataset's tables by the catalog revision that began it.
///
/// A `schema_v` would not do: a table that is rebuilt keeps that, and must not inherit receipts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableNo(pub u32);

impl fmt::Display for TableNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names the unit of work: the `n`th pass of a delivery over a table, counting from 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PassId {
    /// The delivery whose rows it decides.
    pub delivery: DeliveryId,
    /// The table it decides them for.
    pub table: TableNo,
    /// Its place among that delivery's passes over that table.
    pub n: u32,
}

impl PassId {
    /// The pass that loads `delivery` into `table`.
    pub fn first(delivery: DeliveryId, table: TableNo) -> Self {
        Self { delivery, table, n: 0 }
    }

    /// The pass that must be committed before this one.
    pub fn previous(self) -> Option<Self> {
        Some(Self { n: self.n.checked_sub(1)?, ..self })
    }

    /// The pass after this one.
    pub fn next(self) -> Self {
        Self { n: self.n + 1, ..self }
    }

    fn parse(text: &str) -> Option<Self> {
        let (delivery, rest) = text.split_once('.')?;
        let (table, n) = rest.split_once('.')?;
        Some(Self {
            delivery: delivery.parse().ok()?,
            table: TableNo(decimal(table)?),
            n: decimal(n)?,
        })
    }
}

impl fmt::Display for PassId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.delivery, self.table, self.n)
    }
}
text_id!(PassId, "pass");

/// Names one attempt at writing files. Nothing is ever written twice under one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId {
    /// The table version that the run read; 0 for a run that read none.
    pub read_version: u64,
    pub(crate) random: u64,
}

impl RunId {
    fn parse(text: &str) -> Option<Self> {
        let (version, random) = text.split_once('-')?;
        Some(Self { read_version: decimal(version)?, random: hex(random, 16)? as u64 })
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.read_version, self.random)
    }
}
text_id!(RunId, "run");

/// The folder that `weir put` lands one file in. These sort in the order they were made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PutId {
    pub(crate) micros: u64,
    pub(crate) random: u32,
    pub(crate) is_whole: bool,
}

impl PutId {
    /// The same for a folder whose files are one delivery, and wait for the marker that ends it.
    #[must_use]
    pub fn for_whole(self) -> Self {
        Self { is_whole: true, ..self }
    }

    /// Whether it is [for a whole folder](Self::for_whole).
    pub fn is_whole(self) -> bool {
        self.is_whole
    }

    /// An id that sorts after this one, even if the clock has stood still or gone back.
    pub fn followed_by(self, fresh: Self) -> Self {
        Self { micros: fresh.micros.max(self.micros + 1), ..fresh }
    }

    fn parse(text: &str) -> Option<Self> {
        let (text, is_whole) = text.strip_suffix("-whole").map_or((text, false), |id| (id, true));
        let bits = hex(text.strip_prefix("put-")?, 22)?;
        Some(Self { micros: (bits >> 32) as u64, random: bits as u32, is_whole })
    }
}

impl fmt::Display for PutId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = if self.is_whole { "-whole" } else { "" };
        write!(f, "put-{:014x}{:08x}{whole}", self.micros, self.random)
    }
}
text_id!(PutId, "put");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_read_back_from_their_text() {
        let delivery = DeliveryId::of("2026/März.csv", "etag 15");
        let pass = PassId::first(delivery, TableNo(3)).next();
        let run = RunId { read_version: 12, random: 7 };
        let put = PutId { micros: 1_798_000_000_000_000, random: 9, is_whole: true };
        assert_eq!(delivery.to_string().parse::<DeliveryId>().unwrap(), delivery);
        assert_eq!(pass.to_string().parse::<PassId>().unwrap(), pass);
        assert_eq!(run.to_string().parse::<RunId>().unwrap(), run);
        assert_eq!(put.to_string().parse::<PutId>().unwrap(), put);
    }

    #[test]
    fn an_id_has_one_spelling() {
        assert!("012-0000000000000007".parse::<RunId>().is_err());
        assert!("+12-0000000000000007".parse::<RunId>().is_err());
        assert!("../x".parse::<DeliveryId>().is_err());
    }

    #[test]
    fn a_delivery_id_tells_its_base_name() {
        let id = DeliveryId::of("2026/orders.csv", "a");
        assert!(id.may_be_named("orders.csv"));
        assert!(!id.may_be_named("other.csv"));
        assert_ne!(id, DeliveryId::of("2026/orders.csv", "b"));
    }

    #[test]
    fn put_ids_keep_their_order_when_the_clock_goes_back() {
        let first = PutId { micros: 100, random: u32::MAX, is_whole: true };
        let second = first.followed_by(PutId { micros: 50, random: 0, is_whole: false });
        assert!(first.to_string() < second.to_string());
    }
}
