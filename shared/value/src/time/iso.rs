//! The fast path: `2026-03-31`, then perhaps `T14:30:00`, `.123` and `Z` or `+02:00`.

use chrono::NaiveDate;

use super::{Moment, Zone, fraction_nanos, nanos_of};

/// Declines anything else, faults included, which the slower path then explains.
#[inline(always)]
pub(crate) fn iso(cell: &[u8]) -> Option<Moment> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = cell else { return None };
    let year = pair(y1, y2)? * 100 + pair(y3, y4)?;
    let date = NaiveDate::from_ymd_opt(year.cast_signed(), pair(m1, m2)?, pair(d1, d2)?)?;
    if rest.is_empty() {
        return Some(Moment { date, nanos: 0, zone: None });
    }

    let &[b'T' | b' ', h1, h2, b':', m1, m2, b':', s1, s2, ref rest @ ..] = rest else {
        return None;
    };
    let nanos = nanos_of(pair(h1, h2)?, pair(m1, m2)?, pair(s1, s2)?)?;
    let (fraction, rest) = match rest {
        [b'.', digits @ ..] if digits.first().is_some_and(u8::is_ascii_digit) => {
            let (digits, rest) =
                digits.split_at(digits.iter().take_while(|byte| byte.is_ascii_digit()).count());
            (fraction_nanos(digits), rest)
        }
        _ => (0, rest),
    };
    let zone = match *rest {
        [] => None,
        [b'Z'] => Some(Zone::Offset(0)),
        [sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] => {
            Some(Zone::offset(sign == b'-', pair(h1, h2)?, pair(m1, m2)?, 0)?)
        }
        _ => return None,
    };
    Some(Moment { date, nanos: nanos + fraction, zone })
}

#[inline]
fn pair(tens: u8, ones: u8) -> Option<u32> {
    (tens.is_ascii_digit() && ones.is_ascii_digit())
        .then(|| u32::from(tens - b'0') * 10 + u32::from(ones - b'0'))
}
