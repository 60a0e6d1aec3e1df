//! Storage notifications. One is only a hint: the object itself is always looked up.

use serde::Deserialize;
use weir_worker::Malformed;

#[derive(Deserialize)]
struct Body {
    /// The test event that setting up a notification sends has none.
    #[serde(rename = "Records", default)]
    records: Vec<Record>,
}

#[derive(Deserialize)]
struct Record {
    #[serde(rename = "eventName")]
    event: String,
    s3: Subject,
}

#[derive(Deserialize)]
struct Subject {
    bucket: Bucket,
    object: Object,
}

#[derive(Deserialize)]
struct Bucket {
    name: String,
}

#[derive(Deserialize)]
struct Object {
    key: String,
}

/// The bucket and key of each object that an S3 event says was created.
pub(crate) fn created(body: &[u8]) -> Result<Vec<(String, String)>, Malformed> {
    let body: Body = serde_json::from_slice(body)
        .map_err(|error| Malformed::new(format_args!("not an S3 event: {error}")))?;
    let created = body.records.into_iter().filter(|record| record.event.contains("ObjectCreated:"));
    Ok(created.map(|record| (record.s3.bucket.name, form_decoded(&record.s3.object.key))).collect())
}

/// An event spells a key as a form would: `+` is a space, and then `%XX` is a byte.
fn form_decoded(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(name: &str, key: &str) -> Vec<(String, String)> {
        let body = format!(
            r#"{{"Records": [{{"eventName": "{name}", "s3": {{"bucket": {{"name": "b"}}, "object": {{"key": "{key}"}}}}}}]}}"#
        );
        created(body.as_bytes()).unwrap()
    }

    #[test]
    fn a_key_is_decoded_exactly_once() {
        let keys = event("s3:ObjectCreated:Put", "landing%2Fday%3D1%2FK%C3%B6ln+%2B1%2520.csv");
        assert_eq!(keys, [("b".into(), "landing/day=1/Köln +1%20.csv".into())]);
    }

    #[test]
    fn other_events_name_nothing() {
        assert_eq!(event("s3:ObjectRemoved:Delete", "a"), []);
        assert_eq!(created(br#"{"Event": "s3:TestEvent"}"#).unwrap(), []);
        assert!(created(b"hello").is_err());
    }
}
