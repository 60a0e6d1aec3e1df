//! What each sender posts about a key in the bucket `lake`, written from its documented fields.

use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

fn form_encoded(key: &str) -> String {
    byte_serialize(key.as_bytes()).collect()
}

pub(super) fn s3_event(name: &str, bucket: &str, encoded_key: &str) -> Value {
    let s3 = json!({"bucket": {"name": bucket}, "object": {"key": encoded_key, "size": 1}});
    json!({"Records": [{"eventVersion": "2.1", "eventName": name, "s3": s3}]})
}

/// Amazon leaves the slashes alone.
pub(super) fn s3(key: &str) -> Value {
    s3_event("ObjectCreated:Put", "lake", &form_encoded(key).replace("%2F", "/"))
}

fn minio(key: &str) -> Value {
    let mut event = s3_event("s3:ObjectCreated:Put", "lake", &form_encoded(key));
    event["Key"] = format!("lake/{key}").into();
    event
}

pub(super) fn sns(kind: &str, message: &Value, url: &str) -> Value {
    json!({
        "Type": kind, "TopicArn": "arn:aws:sns:eu-west-1:1:landed", "Message": message.to_string(),
        "SubscribeURL": url, "UnsubscribeURL": url, "SigningCertURL": url,
    })
}

fn event_bridge(spelled: &str) -> Value {
    let detail = json!({"bucket": {"name": "lake"}, "object": {"key": spelled}});
    json!({"version": "0", "source": "aws.s3", "detail-type": "Object Created", "detail": detail})
}

pub(super) fn pub_sub(kind: &str, key: &str) -> Value {
    let attributes = json!({"eventType": kind, "bucketId": "lake", "objectId": key});
    json!({"message": {"attributes": attributes, "data": "e30="}, "subscription": "s"})
}

pub(super) fn event_grid(api: &str, key: &str) -> Value {
    json!([{
        "topic": "/subscriptions/1/storageAccounts/test",
        "eventType": "Microsoft.Storage.BlobCreated",
        "subject": format!("/blobServices/default/containers/lake/blobs/{key}"),
        "data": {"api": api},
    }])
}

pub(super) fn cloud_event(key: &str) -> Value {
    let event = &event_grid("PutBlockList", key)[0];
    json!({
        "specversion": "1.0", "source": event["topic"], "type": event["eventType"],
        "subject": event["subject"], "data": event["data"],
    })
}

/// Every way to say that an object has come.
pub(super) const ARRIVALS: &[fn(&str) -> Value] = &[
    s3,
    minio,
    |key| sns("Notification", &s3(key), ""),
    |key| json!({"Messages": [{"ReceiptHandle": "h", "Body": s3(key).to_string()}]}),
    event_bridge,
    |key| event_bridge(&form_encoded(key)),
    |key| pub_sub("OBJECT_FINALIZE", key),
    |key| event_grid("PutBlob", key),
    |key| event_grid("FlushWithClose", key),
    cloud_event,
];
