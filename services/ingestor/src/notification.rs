//! Storage notifications. One is only a hint: the object itself is always looked up.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;
use weir_worker::Malformed;

/// How many envelopes are opened. EventBridge in SNS in SQS is the most that occurs.
const MAX_ENVELOPES: usize = 4;

/// The S3 events of a new object. MinIO also calls a change of tags `ObjectCreated`.
const S3_WRITES: [&str; 4] = ["Put", "Post", "Copy", "CompleteMultipartUpload"];

/// The Azure operations that make an empty file. Another event follows when it is written.
const AZURE_OPENINGS: [&str; 2] = ["CreateFile", "SftpCreate"];

/// One thing that a notification says.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    /// An object may have appeared.
    Object { bucket: String, key: String },
    /// A folder has appeared with all that is in it.
    Folder { bucket: String, key: String },
    /// A topic sends nothing more until its subscription is confirmed.
    Handshake(Handshake),
}

/// A topic's question whether its subscription is wanted.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Handshake {
    pub(crate) topic: String,
    /// What a webhook answers with to say yes. SNS takes no such answer.
    pub(crate) code: Option<String>,
    /// What a person opens to say yes. Weir never does, as anyone may have written it.
    url: Option<String>,
}

impl Handshake {
    fn of(event: &Value, topic: &str, url: &str) -> Result<Notice, String> {
        let optional = |pointer| text(event, pointer).ok().map(str::to_owned);
        Ok(Notice::Handshake(Self {
            topic: text(event, topic)?.to_owned(),
            code: optional("/data/validationCode"),
            url: optional(url),
        }))
    }

    /// Leaves the answer to a person.
    pub(crate) fn log(&self) {
        tracing::warn!(
            topic = ?self.topic,
            url = ?self.url.as_deref().unwrap_or_default(),
            "a subscription is unconfirmed; if the topic is yours and the URL your cloud's, open it"
        );
    }
}

/// Reads a notification of any cloud. Events that bring no file, such as deletions, say nothing.
pub(crate) fn parse(body: &[u8]) -> Result<Vec<Notice>, Malformed> {
    open(body, 0).map_err(|why| Malformed::new(format_args!("not a storage notification: {why}")))
}

type Notices = Result<Vec<Notice>, String>;

fn open(body: &[u8], envelopes: usize) -> Notices {
    if envelopes > MAX_ENVELOPES {
        return Err("it is wrapped too many times".to_owned());
    }
    match serde_json::from_slice(body).map_err(|error| error.to_string())? {
        Value::Array(events) => all(&events, |event| read(event, envelopes)),
        event => read(&event, envelopes),
    }
}

fn all(events: &[Value], read: impl Fn(&Value) -> Notices) -> Notices {
    let notices = events.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    Ok(notices.into_iter().flatten().collect())
}

fn read(event: &Value, envelopes: usize) -> Notices {
    let unwrap = |outer: &Value, field| open(text(outer, field)?.as_bytes(), envelopes + 1);
    if let Some(records) = event["Records"].as_array() {
        all(records, s3)
    } else if let Some(messages) = event["Messages"].as_array() {
        all(messages, |message| unwrap(message, "/Body"))
    } else if event["Body"].is_string() {
        unwrap(event, "/Body")
    } else if event["TopicArn"].is_string() {
        match text(event, "/Type")? {
            "Notification" => unwrap(event, "/Message"),
            "SubscriptionConfirmation" => {
                Ok(vec![Handshake::of(event, "/TopicArn", "/SubscribeURL")?])
            }
            _ => Ok(Vec::new()),
        }
    } else if let Some(kind) = event["detail-type"].as_str() {
        event_bridge(kind, event)
    } else if event["message"].is_object() {
        pub_sub(event)
    } else if event["kind"] == "storage#object" {
        // Pub/Sub without its wrapper, which leaves no word of what happened to the object.
        Ok(vec![object(text(event, "/bucket")?, text(event, "/name")?)])
    } else if let Some(kind) = event["eventType"].as_str() {
        event_grid(kind, event, "/topic")
    } else if event["specversion"].is_string() {
        event_grid(text(event, "/type")?, event, "/source")
    } else if event["Event"] == "s3:TestEvent" {
        Ok(Vec::new())
    } else {
        Err("it has the shape of no event from S3, GCS or Azure".to_owned())
    }
}

fn s3(record: &Value) -> Notices {
    let how = text(record, "/eventName")?.split_once("ObjectCreated:");
    if !how.is_some_and(|(_, how)| S3_WRITES.contains(&how)) {
        return Ok(Vec::new());
    }
    let key = form_decoded(text(record, "/s3/object/key")?);
    Ok(vec![object(text(record, "/s3/bucket/name")?, &key)])
}

/// Senders differ on whether the key is encoded, so both readings are looked up.
fn event_bridge(kind: &str, event: &Value) -> Notices {
    if kind != "Object Created" {
        return Ok(Vec::new());
    }
    let (bucket, key) = (text(event, "/detail/bucket/name")?, text(event, "/detail/object/key")?);
    let mut readings = vec![object(bucket, key), object(bucket, &form_decoded(key))];
    readings.dedup();
    Ok(readings)
}

fn pub_sub(event: &Value) -> Notices {
    if text(event, "/message/attributes/eventType")? != "OBJECT_FINALIZE" {
        return Ok(Vec::new());
    }
    let bucket = text(event, "/message/attributes/bucketId")?;
    Ok(vec![object(bucket, text(event, "/message/attributes/objectId")?)])
}

/// Event Grid's own schema and CloudEvents differ only in what they call the kind and the topic.
fn event_grid(kind: &str, event: &Value, topic: &str) -> Notices {
    let is_opening = AZURE_OPENINGS.iter().any(|api| event["data"]["api"] == *api);
    let notice = match kind {
        "Microsoft.Storage.BlobCreated" if !is_opening => {
            let (container, key) = text(event, "/subject")?
                .strip_prefix("/blobServices/default/containers/")
                .and_then(|rest| rest.split_once("/blobs/"))
                .ok_or("its subject names no blob")?;
            object(container, key)
        }
        "Microsoft.Storage.BlobRenamed" => {
            destination(event).map(|(bucket, key)| Notice::Object { bucket, key })?
        }
        "Microsoft.Storage.DirectoryRenamed" => {
            destination(event).map(|(bucket, key)| Notice::Folder { bucket, key })?
        }
        "Microsoft.EventGrid.SubscriptionValidationEvent" => {
            Handshake::of(event, topic, "/data/validationUrl")?
        }
        _ => return Ok(Vec::new()),
    };
    Ok(vec![notice])
}

/// The container and the key that something was renamed to.
fn destination(event: &Value) -> Result<(String, String), String> {
    let url = Url::parse(text(event, "/data/destinationUrl")?).map_err(|why| why.to_string())?;
    let path = url.path().trim_start_matches('/');
    let (container, key) = path.split_once('/').ok_or("its destination names no blob")?;
    Ok((container.to_owned(), percent_decode_str(key).decode_utf8_lossy().into_owned()))
}

fn object(bucket: &str, key: &str) -> Notice {
    Notice::Object { bucket: bucket.to_owned(), key: key.to_owned() }
}

fn text<'v>(value: &'v Value, pointer: &str) -> Result<&'v str, String> {
    value.pointer(pointer).and_then(Value::as_str).ok_or_else(|| format!("it lacks {pointer}"))
}

/// S3 spells a key as a form would: `+` is a space, and then `%XX` is a byte.
fn form_decoded(key: &str) -> String {
    percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const KEY: &str = "landing/day=1/blobs/Köln +1%20.csv";
    const FORM: &str = "landing%2Fday%3D1/blobs/K%C3%B6ln+%2B1%2520.csv";

    fn notices(body: &Value) -> Vec<Notice> {
        parse(body.to_string().as_bytes()).unwrap()
    }

    fn s3(name: &str) -> Value {
        let subject = json!({"bucket": {"name": "b"}, "object": {"key": FORM}});
        json!({"Records": [{"eventName": name, "s3": subject}]})
    }

    fn sns(kind: &str, message: &Value) -> Value {
        json!({"Type": kind, "TopicArn": "arn:topic", "Message": message.to_string()})
    }

    fn sqs(body: &Value) -> Value {
        json!({"Messages": [{"ReceiptHandle": "h", "Body": body.to_string()}]})
    }

    fn bridge(kind: &str, key: &str) -> Value {
        json!({"detail-type": kind, "detail": {"bucket": {"name": "b"}, "object": {"key": key}}})
    }

    fn gcs(kind: &str) -> Value {
        json!({"message": {"attributes": {"eventType": kind, "bucketId": "b", "objectId": KEY}}})
    }

    /// In Event Grid's schema, as a CloudEvent, and as a batch of those.
    fn azure(kind: &str, api: &str) -> [Value; 3] {
        let kind = format!("Microsoft.{kind}");
        let subject = format!("/blobServices/default/containers/b/blobs/{KEY}");
        let to = "https://a.dfs.invalid/b/landing/day=1/blobs/K%C3%B6ln%20+1%2520.csv";
        let data = json!({"api": api, "destinationUrl": to});
        let grid = json!([{"eventType": kind, "topic": "t", "subject": subject, "data": data}]);
        let cloud = json!({
            "specversion": "1.0", "type": kind, "source": "t", "subject": subject, "data": data,
        });
        [grid, json!([cloud]), cloud]
    }

    #[test]
    fn every_shape_gives_the_key_decoded_exactly_once() {
        let put = s3("ObjectCreated:Put");
        let mut bodies = vec![
            s3("s3:ObjectCreated:CompleteMultipartUpload"),
            sns("Notification", &put),
            sqs(&put),
            sqs(&put)["Messages"][0].clone(),
            sqs(&sns("Notification", &put)),
            put,
            gcs("OBJECT_FINALIZE"),
            json!({"kind": "storage#object", "bucket": "b", "name": KEY}),
        ];
        for api in ["PutBlob", "PutBlockList", "CopyBlob", "FlushWithClose", "SftpCommit"] {
            bodies.extend(azure("Storage.BlobCreated", api));
        }
        bodies.extend(azure("Storage.BlobRenamed", "RenameFile"));
        for body in bodies {
            assert_eq!(notices(&body), [object("b", KEY)], "{body}");
        }
    }

    #[test]
    fn an_event_bridge_key_is_read_both_ways() {
        for key in [KEY, FORM] {
            let body = sqs(&sns("Notification", &bridge("Object Created", key)));
            assert!(notices(&body).contains(&object("b", KEY)), "{key}");
        }
        assert_eq!(notices(&bridge("Object Created", "a.csv")), [object("b", "a.csv")]);
    }

    #[test]
    fn events_that_bring_no_file_say_nothing() {
        let test = json!({"Event": "s3:TestEvent"});
        let mut bodies = vec![
            s3("ObjectRemoved:Delete"),
            s3("s3:ObjectCreated:PutTagging"),
            sqs(&test),
            sns("UnsubscribeConfirmation", &test),
            test,
            bridge("Object Deleted", KEY),
            gcs("OBJECT_DELETE"),
        ];
        bodies.extend(azure("Storage.BlobCreated", "CreateFile"));
        bodies.extend(azure("Storage.BlobCreated", "SftpCreate"));
        bodies.extend(azure("Storage.BlobDeleted", "DeleteBlob"));
        for body in bodies {
            assert_eq!(notices(&body), [], "{body}");
        }
    }

    #[test]
    fn a_renamed_folder_and_a_handshake_are_told_from_a_file() {
        for body in azure("Storage.DirectoryRenamed", "RenameDirectory") {
            assert_eq!(notices(&body), [Notice::Folder { bucket: "b".into(), key: KEY.into() }]);
        }
        let handshake = |topic: &str| {
            [Notice::Handshake(Handshake { topic: topic.into(), code: None, url: None })]
        };
        for body in azure("EventGrid.SubscriptionValidationEvent", "") {
            assert_eq!(notices(&body), handshake("t"));
        }
        let confirmation = sns("SubscriptionConfirmation", &json!("visit the URL"));
        assert_eq!(notices(&confirmation), handshake("arn:topic"));
    }

    #[test]
    fn what_is_no_notification_is_refused_with_a_reason() {
        let deep = (0..=MAX_ENVELOPES).fold(s3("ObjectCreated:Put"), |body, _| sqs(&body));
        for (body, reason) in [
            ("hello".to_owned(), "expected value"),
            ("[7]".to_owned(), "the shape of no event"),
            (r#"{"Records": [{"eventName": "ObjectCreated:Put"}]}"#.to_owned(), "/s3/object/key"),
            (deep.to_string(), "wrapped too many times"),
        ] {
            let error = parse(body.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
