//! `--listen`, and the format of logs.

use serde_json::Value;

use crate::support::{Lake, Payments, Process};

#[test]
fn probes_answer_on_the_port_that_is_announced() {
    let lake = Lake::with(Payments::DEFINITION);
    let up = Process::start(&lake, &["up", "--listen", "127.0.0.1:0"]);
    up.await_ready();
    assert_eq!(up.get("/healthz"), (200, "alive\n".to_owned()));

    let taken = up.url().replace("http://", "");
    for address in [taken.as_str(), "8080"] {
        let ran = lake.attempt(&["up", "--listen", address]);
        assert_eq!(ran.code, 2);
        assert!(ran.stderr.contains(&format!("cannot listen on {address}")), "{}", ran.stderr);
    }
    assert!(up.stop().success());
}

#[test]
fn every_line_of_a_json_log_is_an_object_even_the_last_error() {
    let lake = Lake::with(Payments::DEFINITION).with_env([("WEIR_LOG_FORMAT", "json")]);
    let parse = |log: &str| -> Vec<Value> {
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let up = Process::start(&lake, &["up", "--listen", "127.0.0.1:0"]);
    up.await_ready();
    let first = &parse(&up.log())[0];
    assert_eq!((&first["level"], &first["message"]), (&"INFO".into(), &"listening".into()));
    assert_eq!(first["url"], up.url());

    let last = parse(&lake.refuse(&["serve", "validator"])).pop().unwrap();
    assert_eq!(last["level"], "ERROR");
    assert!(last["message"].as_str().unwrap().contains("WEIR_NATS"));

    let mistaken = lake.with_env([("WEIR_LOG", "warning")]).refuse(&["serve", "validator"]);
    let levels: Vec<_> = parse(&mistaken).iter().map(|line| line["level"].clone()).collect();
    assert_eq!(levels, ["WARN", "ERROR"]);
}
