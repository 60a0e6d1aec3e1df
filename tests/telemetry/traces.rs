//! Spans, as a collector receives them.

use std::collections::BTreeSet;

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest, common::v1::any_value::Value, trace::v1::Span,
};
use prost::Message;
use weir_testkit::{Reply, Stub, wait_until_blocking};

use crate::support::{Cloud, Fleet, Lake, Process};

const PEOPLE: &str = "
name: hr.people
columns: [{name: id, type: int64}, {name: surname, type: string}, {name: age, type: int64}]
key: [id]
";

/// The spans that have come since the last call, each with the name of its process.
fn received(collector: &Stub) -> Vec<(String, Span)> {
    let mut spans = Vec::new();
    for request in collector.take_requests() {
        assert_eq!(request.path, "/v1/traces");
        for sent in ExportTraceServiceRequest::decode(&*request.body).unwrap().resource_spans {
            let mut attributes = sent.resource.unwrap().attributes.into_iter();
            let name = attributes.find(|it| it.key == "service.name").unwrap().value.unwrap();
            let Some(Value::StringValue(name)) = name.value else { panic!("a name is text") };
            let own = sent.scope_spans.into_iter().flat_map(|scope| scope.spans);
            spans.extend(own.map(|span| (name.clone(), span)));
        }
    }
    spans
}

/// The processes that a span descends from, the first cause first, and then its own.
fn ancestry<'a>(spans: &'a [(String, Span)], (process, span): &'a (String, Span)) -> Vec<&'a str> {
    let is_parent = |(_, it): &&(String, Span)| {
        (&it.trace_id, &it.span_id) == (&span.trace_id, &span.parent_span_id)
    };
    let mut line = spans.iter().find(is_parent).map_or_else(Vec::new, |it| ancestry(spans, it));
    line.push(process);
    line
}

#[test]
#[ignore = "needs MinIO and NATS"]
fn with_minio_with_nats_one_trace_leads_from_a_notification_to_gold_and_tells_no_secret() {
    let (cloud, collector) = (Cloud::start(), Stub::start(|_| Reply::new(200, "")));
    let lake = cloud.lake().with_env([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.endpoint().as_str()),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=collector-secret"),
        ("OTEL_BSP_SCHEDULE_DELAY", "100"),
        ("WEIR_LOG", "weir=trace"),
        ("WEIR_LOG_FORMAT", "json"),
        ("WEIR_LISTEN", "127.0.0.1:0"),
    ]);
    lake.apply(PEOPLE);
    lake.apply("{name: hr.ages, sql: SELECT max(age) AS oldest FROM hr.people}");
    let fleet = Fleet::start(&lake, 1, "1d");
    fleet.processes.iter().for_each(Process::await_ready);

    // A step that is under way for another reason can find a file's work before its message does,
    // as those of the first sweep may. Each file leaves the fleet quieter for the next.
    let path = ["ingestor", "validator", "quarantine", "compactor", "publisher", "aggregator"];
    let path: Vec<_> = path.iter().chain(&["publisher"]).map(|it| format!("weir-{it}")).collect();
    let (mut spans, mut age) = (Vec::new(), 30);
    let last = loop {
        age += 1;
        assert!(age < 40, "no trace is whole: {spans:?}");
        let file =
            format!("id,surname,age\n{age},Confidential,{age}\n0,Confidential,Confidential\n");
        cloud.minio.upload(&format!("landing/hr/people/{age}.csv"), file.as_bytes());
        wait_until_blocking("the file is in gold", || {
            lake.sql("SELECT oldest FROM hr.ages") == [age.to_string()]
                && lake.keys("staging").is_empty()
        });
        spans.extend(received(&collector));
        if let Some(last) = spans.iter().find(|span| ancestry(&spans, span) == path) {
            break last.1.clone();
        }
    };
    assert_eq!(last.name, "publisher.step");

    let logs: String = fleet.processes.iter().map(Process::log).collect();
    let trace = hex::encode(&last.trace_id);
    assert!(logs.lines().any(|line| line.contains("committed") && line.contains(&trace)));
    let metrics: String = fleet.processes.iter().map(|it| it.get("/metrics").1).collect();
    let told = format!("{logs}{metrics}{spans:?}");
    let (_, key) = cloud.minio.env().into_iter().find(|it| it.0.contains("SECRET")).unwrap();
    for secret in ["Confidential", "collector-secret", &key] {
        assert!(!told.contains(secret), "{secret} was told");
    }
    for process in fleet.processes {
        assert!(process.stop().success());
    }
}

#[test]
fn one_process_sends_its_spans_before_it_exits_and_none_for_idle_steps() {
    let collector = Stub::start(|_| Reply::new(200, ""));
    let lake = Lake::with(PEOPLE).with_env([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.endpoint().as_str()),
        ("OTEL_SERVICE_NAME", "nightly"),
    ]);
    lake.load("hr.people", "a.csv", "id,surname,age\n1,a,2\n");
    let spans = received(&collector);
    assert!(spans.iter().all(|(process, _)| process == "nightly"));
    let names: BTreeSet<_> = spans.iter().map(|(_, span)| span.name.as_str()).collect();
    assert!(names.is_superset(&["ingestor.step", "validator.step", "publisher.step"].into()));

    lake.up();
    assert_eq!(received(&collector), []);
}

#[test]
fn a_collector_that_refuses_spans_costs_a_warning_and_a_wrong_protocol_is_named() {
    let collector = Stub::start(|_| Reply::new(401, ""));
    let endpoint = collector.endpoint() + "/secret-path";
    let lake = Lake::with(PEOPLE).with_env([("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)]);
    let log = lake.load("hr.people", "a.csv", "id,surname,age\n1,a,2\n");
    assert_eq!(log.matches("does not take spans").count(), 1, "{log}");
    assert!(!log.contains("secret-path"));
    assert_eq!(lake.sql("SELECT count(*) FROM hr.people"), ["1"]);

    let lake = lake.with_env([("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]);
    assert!(lake.refuse(&["up", "--until-idle"]).contains("use http/protobuf"));
}
