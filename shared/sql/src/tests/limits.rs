use super::{expect, expect_in};
use crate::STACK_BYTES;

const ONE: &str = "SELECT 1 AS id";

fn doubling(times: usize) -> String {
    let step = |n| format!(", c{} AS (SELECT * FROM c{n} UNION ALL SELECT * FROM c{n})", n + 1);
    let steps = String::from_iter((0..times).map(step));
    format!("WITH c0 AS (SELECT id FROM t){steps} SELECT count(*) FROM c{times}")
}

#[test]
fn sql_within_the_limits_runs_and_larger_sql_is_refused() {
    let ors = |n: usize| format!("{}id = 1", "id * id < 0 OR ".repeat(n));
    let sums = |n: usize| format!("id{}", " + id".repeat(n));
    let checks = async move {
        let select = |sql: String| format!("SELECT {sql} FROM t");
        let cases = [
            (&*format!("SELECT id FROM t WHERE {}", ors(600)), "1"),
            (&select(sums(499)), "500"),
            (&select(sums(500)), "!nests more than 500 levels"),
            (&format!("EXPLAIN SELECT 1{}", "+1".repeat(130_000)), "!nests more than 500 levels"),
            (&select(sums(60_000)), "!over 256 KiB"),
            (&doubling(4), "16"),
            (&doubling(22), "!reads more than 1000 tables"),
            ("SELECT repeat('x', 1000000000 + id) FROM t", "!repeat() would make a text of over"),
            ("SELECT rpad('x', 1000000000)", "!rpad() would make a text of over"),
            ("SELECT length(repeat('ab', 32768)), lpad('7', id + 2, '0') FROM t", "65536 007"),
            ("SELECT 1; SELECT 2", "!exactly one SELECT"),
        ];
        expect(ONE, &cases).await;
        expect_in("UTC", ONE, &[(&ors(600), "true"), (&sums(500), "!nests more than")]).await;
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(move || runtime.block_on(checks)).unwrap().join().unwrap();
}
