//! The sign or code that an amount is written with.

use std::fmt;
use std::str::FromStr;

/// Currencies written with letters. Any other word could be a unit, such as `k` or `Mio`.
const WORDS: [&str; 40] = [
    "AED", "ARS", "AUD", "BRL", "CAD", "CHF", "CNY", "CZK", "DKK", "EUR", "GBP", "HKD", "HUF",
    "IDR", "ILS", "INR", "JPY", "KRW", "MXN", "NOK", "NZD", "PLN", "RON", "RUB", "SAR", "SEK",
    "SGD", "THB", "TRY", "USD", "ZAR", "US$", "CA$", "HK$", "NZ$", "A$", "R$", "kr", "zł", "Kč",
];

/// The code that each sign stands for when nothing says otherwise.
const CODES: [(&str, &str); 19] = [
    ("$", "USD"),
    ("US$", "USD"),
    ("CA$", "CAD"),
    ("HK$", "HKD"),
    ("NZ$", "NZD"),
    ("A$", "AUD"),
    ("R$", "BRL"),
    ("€", "EUR"),
    ("£", "GBP"),
    ("¥", "JPY"),
    ("￥", "JPY"),
    ("฿", "THB"),
    ("₹", "INR"),
    ("₩", "KRW"),
    ("₽", "RUB"),
    ("₪", "ILS"),
    ("₺", "TRY"),
    ("zł", "PLN"),
    ("Kč", "CZK"),
];

/// Signs that other currencies have too.
const SHARED: [(&str, &[&str]); 4] = [
    ("$", &["ARS", "AUD", "CAD", "HKD", "MXN", "NZD", "SGD"]),
    ("¥", &["CNY"]),
    ("￥", &["CNY"]),
    ("kr", &["DKK", "NOK", "SEK"]),
];

/// A currency as it is written, such as `€` or `EUR`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Currency([u8; 4]);

/// Which currency the amounts in a column may have. A bare number is always taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Currencies {
    /// Any at all.
    #[default]
    Any,
    /// One, but which is not known yet: an amount is [`Ambiguous`](crate::Failure::Ambiguous).
    Unknown,
    /// This one.
    Only(Currency),
}

/// A text that names no currency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write a sign such as \"€\" or \"$\", or a common code such as EUR")]
pub struct UnknownCurrency;

impl Currency {
    /// The currency that `text` is written with, if it is an amount.
    pub fn of_amount(text: &str) -> Option<Self> {
        super::spelling::Readings::of(text.trim()).currency()
    }

    /// Whether an amount written with `other` is in this currency: `€` is in `EUR`, and
    /// `$` in `CAD`.
    pub fn admits(self, other: Self) -> bool {
        let shares = |(sign, codes): &(&str, &[&str])| {
            *sign == other.as_str() && codes.contains(&self.as_str())
        };
        self == other || self.code() == other.code() || SHARED.iter().any(shares)
    }

    /// Takes a currency off either end of `text`.
    pub(super) fn strip(text: &str) -> Option<(Self, &str)> {
        let is_sign =
            |c: &char| matches!(c, '$' | '£' | '¥' | '฿' | '￥' | '\u{20a0}'..='\u{20c0}');
        let words = if text.contains(char::is_alphabetic) { &WORDS[..] } else { &[] };
        let word = words.iter().find_map(|word| {
            // The dot in `kr.50` could be the abbreviation's or the number's.
            let after = text.strip_prefix(word).filter(|rest| !rest.starts_with('.'));
            Some((*word, after.or(text.strip_suffix(word))?))
        });
        let (spelling, rest) = word
            .or_else(|| Some(text.split_at(text.chars().next().filter(is_sign)?.len_utf8())))
            .or_else(|| {
                let sign = text.chars().next_back().filter(is_sign)?;
                let (rest, sign) = text.split_at(text.len() - sign.len_utf8());
                Some((sign, rest))
            })?;
        let mut bytes = [0; 4];
        bytes[..spelling.len()].copy_from_slice(spelling.as_bytes());
        Some((Self(bytes), rest.trim()))
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }

    fn code(&self) -> &str {
        let text = self.as_str();
        CODES.iter().find(|(sign, _)| *sign == text).map_or(text, |(_, code)| code)
    }
}

impl FromStr for Currency {
    type Err = UnknownCurrency;

    fn from_str(text: &str) -> Result<Self, UnknownCurrency> {
        match Self::strip(text) {
            Some((currency, "")) => Ok(currency),
            _ => Err(UnknownCurrency),
        }
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// How many amounts of a column are in each currency, in the order in which they were met.
#[derive(Clone, Debug, Default)]
pub struct CurrencyCounts(Vec<(Currency, u64)>);

impl CurrencyCounts {
    /// Counts one amount.
    pub fn add(&mut self, currency: Currency) {
        match self.0.iter_mut().find(|(known, _)| known.code() == currency.code()) {
            Some((_, count)) => *count += 1,
            None => self.0.push((currency, 1)),
        }
    }

    /// The currency of most amounts. Of several that are as common, it is the first.
    pub fn most_common(&self) -> Option<Currency> {
        self.0.iter().rev().max_by_key(|(_, count)| count).map(|(currency, _)| *currency)
    }

    /// Whether some amounts are not in that currency.
    pub fn are_mixed(&self) -> bool {
        self.most_common().is_some_and(|most| self.0.iter().any(|(other, _)| !most.admits(*other)))
    }
}
