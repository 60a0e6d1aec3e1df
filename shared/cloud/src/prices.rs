//! From bytes and requests to money.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use weir_store::{Error, Result, Usage};

const MONTH: TimeDelta = TimeDelta::days(30);

/// Requests that were counted for less than this say too little about a month.
const LEAST_SPAN: TimeDelta = TimeDelta::hours(1);

/// What a store charges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// Whose prices these are.
    pub label: String,
    /// Their currency.
    pub currency: String,
    /// For keeping a GiB for a month.
    pub gib_month: f64,
    /// For a thousand GET or HEAD requests.
    pub thousand_reads: f64,
    /// For a thousand PUT requests.
    pub thousand_writes: f64,
    /// For a thousand pages of listings.
    pub thousand_lists: f64,
}

/// What a month may cost, if the lake stays as it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The prices that it rests on.
    pub prices: Prices,
    /// For what is stored.
    pub storage: f64,
    /// For the workers' requests; `None` if they have not been counted for long enough.
    pub requests: Option<f64>,
}

impl Prices {
    /// The price file that is used when none is given.
    pub const DEFAULT: &str = include_str!("prices.json");

    /// Reads a price file, which messages call `label`.
    pub fn parse(label: &str, text: &str) -> Result<Self> {
        let invalid = |why: &dyn std::fmt::Display| {
            Error::Invalid(format!(
                "{label} is not a price file ({why}); `weir cost --print-prices` prints one to edit"
            ))
        };
        let prices: Self = serde_json::from_str(text).map_err(|why| invalid(&why))?;
        let all = [
            prices.gib_month,
            prices.thousand_reads,
            prices.thousand_writes,
            prices.thousand_lists,
        ];
        if all.iter().any(|price| *price < 0.0) {
            return Err(invalid(&"a price is negative"));
        }
        Ok(prices)
    }

    /// What keeping `bytes` costs a month.
    pub fn storage(&self, bytes: u64) -> f64 {
        self.gib_month * bytes as f64 / f64::from(1 << 30)
    }

    /// What a month may cost for so many bytes, and for requests at the rate of `usage`.
    pub fn estimate(self, bytes: u64, usage: Option<Usage>) -> Estimate {
        let usage = usage.filter(|usage| usage.until - usage.since >= LEAST_SPAN);
        let requests = usage.map(|Usage { since, until, requests }| {
            let thousands = requests.reads as f64 * self.thousand_reads
                + requests.writes as f64 * self.thousand_writes
                + requests.lists as f64 * self.thousand_lists;
            thousands / 1_000.0 * MONTH.as_seconds_f64() / (until - since).as_seconds_f64()
        });
        Estimate { storage: self.storage(bytes), requests, prices: self }
    }
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;
    use weir_store::Requests;

    use super::*;

    #[test]
    fn a_day_of_requests_stands_for_a_month_and_a_minute_does_not() {
        let prices = Prices::parse("default", Prices::DEFAULT).unwrap();
        let requests = Requests { reads: 10_000, writes: 1_000, lists: 1_000, deletes: 500 };
        let over = |span| {
            let since = DateTime::UNIX_EPOCH;
            prices.clone().estimate(10 << 30, Some(Usage { since, until: since + span, requests }))
        };
        let day = over(TimeDelta::days(1));
        assert_eq!(format!("{:.2} {:.2}", day.storage, day.requests.unwrap()), "0.23 0.42");
        assert_eq!(over(TimeDelta::minutes(1)).requests, None);
    }
}
