//! Numbers. Integers and decimals never pass through a float.

mod currency;
mod spelling;
#[cfg(test)]
mod tests;

pub use self::currency::{Currencies, Currency, CurrencyCounts, UnknownCurrency};
use self::spelling::{Number, Readings};
use crate::{ColumnType, Convention, DecimalMark, Failure, parser};

/// Any number of this many digits fits in a `u64`.
const MAX_PLAIN_DIGITS: usize = 19;

/// Any number of this many digits survives a trip through an `f64`.
const SAFE_FLOAT_DIGITS: u8 = 15;

const POWERS_OF_TEN: [u128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// A number written as an optional minus, a few digits and at most one decimal mark.
struct Plain {
    negative: bool,
    digits: u64,
    places: usize,
}

/// The fast path. It declines whatever needs judgement, and so never has a failure to explain.
#[inline]
fn plain(cell: &[u8], convention: Convention) -> Option<Plain> {
    let (negative, body) = match cell {
        [b'-', body @ ..] => (true, body),
        body => (false, body),
    };
    if body.is_empty() || body.len() > MAX_PLAIN_DIGITS {
        return None;
    }
    let mark = if convention.decimal == Some(DecimalMark::Comma) { b',' } else { b'.' };
    let (mut digits, mut places) = (0, 0);
    for (at, &byte) in body.iter().enumerate() {
        if byte.is_ascii_digit() {
            digits = digits * 10 + u64::from(byte - b'0');
        } else if byte == mark && places == 0 && at + 1 < body.len() {
            places = body.len() - at - 1;
        } else {
            return None;
        }
    }
    let may_be_thousands = places == 3 && convention.decimal.is_none() && !convention.presume_dot;
    (!may_be_thousands).then_some(Plain { negative, digits, places })
}

/// Reads a number as a count of `10^-scale`, which `narrow` must be able to hold.
#[inline]
pub(crate) fn exact<T>(
    cell: &[u8],
    convention: Convention,
    target: ColumnType,
    scale: u8,
    narrow: impl FnOnce(i128) -> Option<T>,
) -> Result<T, Failure> {
    let units = if let Some(plain) = plain(cell, convention)
        && let Some(shift @ ..MAX_PLAIN_DIGITS) = usize::from(scale).checked_sub(plain.places)
    {
        let units = (u128::from(plain.digits) * POWERS_OF_TEN[shift]).cast_signed();
        if plain.negative { -units } else { units }
    } else {
        spelled_units(cell, convention, target, scale)?
    };
    narrow(units).ok_or(Failure::OutOfRange(target))
}

fn spelled_units(
    cell: &[u8],
    convention: Convention,
    target: ColumnType,
    scale: u8,
) -> Result<i128, Failure> {
    let text = parser::text(cell).ok_or(Failure::NotNumber)?;
    let number = Readings::of(text).choose(convention)?;
    let (mut digits, exponent) = number.significant();
    if digits.clone().next().is_none() {
        return Ok(0);
    }
    let shift = exponent + i64::from(scale);
    if shift < 0 {
        return Err(match target {
            ColumnType::Int32 | ColumnType::Int64 => Failure::Fraction,
            _ => Failure::TooPrecise { scale },
        });
    }
    let mut scaled = || {
        let units = digits.try_fold(0i128, |sum, digit| {
            sum.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
        units.checked_mul(10i128.checked_pow(shift.try_into().ok()?)?)
    };
    let units = scaled().ok_or(Failure::OutOfRange(target))?;
    Ok(if number.negative { -units } else { units })
}

#[inline]
pub(crate) fn has_at_most(units: i128, digits: u8) -> bool {
    POWERS_OF_TEN.get(usize::from(digits)).is_none_or(|&limit| units.unsigned_abs() < limit)
}

#[inline]
pub(crate) fn float(cell: &[u8], convention: Convention) -> Result<f64, Failure> {
    match plain(cell, convention) {
        Some(plain) if has_at_most(plain.digits.into(), SAFE_FLOAT_DIGITS) => {
            // Both sides are exact, so the quotient is correctly rounded.
            let float = plain.digits as f64 / POWERS_OF_TEN[plain.places] as u64 as f64;
            Ok(if plain.negative { -float } else { float })
        }
        _ => spelled_float(parser::text(cell).ok_or(Failure::NotNumber)?, convention),
    }
}

fn spelled_float(text: &str, convention: Convention) -> Result<f64, Failure> {
    if !text.contains(|c: char| c.is_ascii_digit()) {
        // The only floats without a digit are NaN and the infinities.
        let float: f64 = text.parse().map_err(|_| Failure::NotNumber)?;
        return Ok(if float.is_nan() { f64::NAN } else { float });
    }
    let number = Readings::of(text).choose(convention)?;
    let magnitude = magnitude(&number)?;
    Ok(if number.negative { -magnitude } else { magnitude })
}

fn magnitude(number: &Number) -> Result<f64, Failure> {
    let (digits, exponent) = number.significant();
    let digits: String = digits.map(char::from).collect();
    if digits.is_empty() {
        return Ok(0.0);
    }
    let float: f64 = format!("{digits}e{exponent}").parse().map_err(|_| Failure::NotNumber)?;
    if float.is_infinite() || float == 0.0 {
        return Err(Failure::OutOfRange(ColumnType::Float64));
    }
    let has_these_digits = |printed: String| {
        let mantissa = printed.bytes().take_while(|&byte| byte != b'e');
        mantissa.filter(u8::is_ascii_digit).eq(digits.bytes())
    };
    // Programs print a float either as briefly as they can, or to a fixed number of digits.
    // No float has more than 767, and asking for far more would panic.
    let places = (digits.len() - 1).min(767);
    let kept = (digits.len() <= SAFE_FLOAT_DIGITS.into() && float.is_normal())
        || has_these_digits(format!("{float:e}"))
        || has_these_digits(format!("{float:.places$e}"))
        || is_tie(float, &digits);
    if kept { Ok(float) } else { Err(Failure::TooPreciseForFloat) }
}

/// Whether `float` lies exactly halfway between `digits` and its neighbour, where programs differ
/// in which of the two they print.
fn is_tie(float: f64, digits: &str) -> bool {
    let exact = format!("{float:.767e}").replace('.', "");
    let exact = exact.split('e').next().unwrap_or_default().trim_end_matches('0');
    let halfway = exact.strip_suffix('5').and_then(|below| below.parse::<u128>().ok());
    let written = digits.parse::<u128>().ok();
    halfway
        .zip(written)
        .is_some_and(|(below, written)| matches!(written.checked_sub(below), Some(0 | 1)))
}

/// The decimal mark that `text` must have, if it can have only one.
pub(crate) fn evidence(text: &str) -> Option<DecimalMark> {
    Readings::of(text).only_mark()
}
