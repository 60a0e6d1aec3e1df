use serde_json::json;
use weir_testkit::{Port, wait_until_blocking};

use super::Site;
use crate::support::Lake;

#[test]
fn what_is_not_the_url_of_a_queue_is_refused_at_the_start() {
    let ran = Lake::new().attempt(&["up", "--sqs", "landed"]);
    assert!(ran.code == 2 && ran.stderr.contains("the queue's URL"), "{ran:?}");
}

mod with_nats {
    use std::sync::{Arc, Mutex};

    use weir_testkit::{Gcs, Nats, Reply, Stub};

    use super::*;
    use crate::notifications::bodies::s3;

    #[test]
    #[ignore = "needs nats-server"]
    fn a_message_is_deleted_only_once_the_broker_has_it() {
        let replies = Arc::new(Mutex::new(Vec::new()));
        let waiting = replies.clone();
        let sqs = Stub::start(move |_| {
            waiting.lock().unwrap().pop().unwrap_or_else(|| Reply::new(200, "{}"))
        });
        let (gcs, mut nats) = (Gcs::start(), Nats::start());
        let mut env = gcs.env();
        env.extend([
            ("WEIR_NATS", nats.url()),
            ("WEIR_SQS", sqs.endpoint() + "/1/landed"),
            ("AWS_ENDPOINT_URL_SQS", sqs.endpoint()),
            ("AWS_ACCESS_KEY_ID", "key".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "secret".to_owned()),
        ]);
        let mut site = Site::start("gs://lake", env, Port::reserve());
        let deletions = || {
            let requests = sqs.take_requests().into_iter();
            let deletes =
                requests.filter(|it| it.headers["x-amz-target"].ends_with("DeleteMessage"));
            deletes.map(|it| String::from_utf8(it.body).unwrap()).collect::<String>()
        };

        nats.stop();
        let message =
            json!({"ReceiptHandle": "handle", "Body": s3(&site.land("a.csv")).to_string()});
        replies.lock().unwrap().extend([
            Reply::new(200, json!({"Messages": [message]}).to_string()),
            Reply::new(500, r#"{"__type": "InternalError"}"#),
        ]);
        site.up.await_log("ReceiveMessage was answered with InternalError");
        site.up.await_log("cannot store a notification");
        assert_eq!(deletions(), "");
        nats.restart();
        wait_until_blocking("it is deleted", || deletions().contains("handle"));
        site.wait_until_loaded();
    }

    mod with_moto {
        use weir_testkit::Moto;

        use super::*;

        const NAMES: &str = "
s3, sqs, sns, events = map(boto3.client, ['s3', 'sqs', 'sns', 'events'])
url = sqs.create_queue(QueueName='landed')['QueueUrl']
attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=['All'])['Attributes']
queue = attributes['QueueArn']
def notify(**how): s3.put_bucket_notification_configuration(Bucket='lake', NotificationConfiguration=how)
created = {'Events': ['s3:ObjectCreated:*'], 'Filter': {'Key': {'FilterRules': [{'Name': 'prefix', 'Value': 'landing/'}]}}}
";

        /// Each replaces the one before.
        const ROUTES: [&str; 3] = [
            "notify(QueueConfigurations=[{'QueueArn': queue, **created}])",
            "topic = sns.create_topic(Name='landed')['TopicArn']
sns.subscribe(TopicArn=topic, Protocol='sqs', Endpoint=queue)
notify(TopicConfigurations=[{'TopicArn': topic, **created}])",
            "pattern = {'source': ['aws.s3'], 'detail': {'object': {'key': [{'prefix': 'landing/'}]}}}
events.put_rule(Name='landed', EventPattern=json.dumps(pattern))
events.put_targets(Rule='landed', Targets=[{'Id': 'queue', 'Arn': queue}])
notify(EventBridgeConfiguration={})",
        ];

        #[test]
        #[ignore = "needs nats-server and moto"]
        fn a_bucket_is_loaded_from_a_queue_fed_directly_by_sns_or_by_event_bridge() {
            let (moto, nats) = (Moto::start(), Nats::start());
            let aws = |script: &str| moto.boto3(&format!("{NAMES}{script}"), &[]);
            let mut env = moto.env();
            let queue = aws("s3.create_bucket(Bucket='lake'); print(url)");
            env.extend([("WEIR_NATS", nats.url()), ("WEIR_SQS", queue)]);
            let mut site = Site::start("s3://lake", env, Port::reserve());
            for (n, route) in ROUTES.iter().enumerate() {
                aws(route);
                site.land(&format!("day={n}/März +1.csv"));
                site.wait_until_loaded();
            }
            site.payments.assert_loaded(&site.lake);
            let left = "print(attributes['ApproximateNumberOfMessages'], \
                attributes['ApproximateNumberOfMessagesNotVisible'])";
            wait_until_blocking("the queue is empty", || aws(left) == "0 0");
            assert!(site.up.stop().success());
        }
    }
}
