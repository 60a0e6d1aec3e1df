//! The invented bank whose files the demo loads. They are the same on every run.

use std::iter::once;

/// The dataset file of its transactions.
pub(super) const TRANSACTIONS: &str = include_str!("../../../examples/bank/transactions.yaml");

/// The names and texts of the dataset files that are computed from those.
pub(super) const GOLD: [(&str, &str); 3] = [
    ("account_balances.yaml", include_str!("../../../examples/bank/account_balances.yaml")),
    ("daily_summaries.yaml", include_str!("../../../examples/bank/daily_summaries.yaml")),
    ("monthly_report.yaml", include_str!("../../../examples/bank/monthly_report.yaml")),
];

const HEADER: &str = "transaction_id,account_id,booked_at,amount,currency,channel";
const ROWS_A_DAY: u32 = 400;

/// The name and the text of the file for a day in March 2026.
pub(super) fn file(day: u32) -> (String, String) {
    let mut lines: Vec<String> =
        once(HEADER.to_owned()).chain((0..ROWS_A_DAY).map(|n| transaction(day, n))).collect();
    for (line, row) in mishaps(day) {
        lines.insert(line - 1, row);
    }
    (format!("2026-03-{day:02}.csv"), lines.join("\n") + "\n")
}

fn transaction(day: u32, n: u32) -> String {
    let id = day * 1_000 + n;
    // Multiplying by a large odd number scatters the ids well enough to look like trade.
    let scatter = |range: u32| (id.wrapping_mul(2_654_435_761) >> 8) % range;
    let (account, second, cents) = (100_000 + scatter(250), n * 210, 150 + scatter(24_989));
    let currency = ["EUR", "EUR", "EUR", "EUR", "GBP", "USD", "USD"][scatter(7) as usize];
    let channel = ["atm", "card", "card", "online", "transfer"][scatter(5) as usize];
    let time = format!("{:02}:{:02}:{:02}", second / 3_600, second / 60 % 60, second % 60);
    let amount = format!("{}.{:02}", cents / 100, cents % 100);
    format!("T{id},AC{account},2026-03-{day:02} {time},{amount},{currency},{channel}")
}

/// The rows that should not be in a day's file, each with its line.
fn mishaps(day: u32) -> Vec<(usize, String)> {
    match day {
        2 => vec![
            (58, "T2901,AC100017,2026-03-02 03:14:07,twelve,EUR,card".into()),
            (240, "T2902,AC100142,2026-03-02 13:51:40,75.00,EUX,online".into()),
        ],
        3 => vec![
            (2, transaction(2, ROWS_A_DAY - 1)),
            (131, "T3901,AC100088,2026-03-03 07:30:12,0.00,GBP,transfer".into()),
        ],
        4 => vec![
            (77, "T4901,AC100203,2026-02-30 04:22:31,18.40,USD,card".into()),
            (312, "T2010,AC100009,2026-03-04 18:02:55,990.00,EUR,transfer".into()),
        ],
        _ => Vec::new(),
    }
}
