//! `weir policy`, and a lake in which everyone holds only what it prints.

mod with_nats {
    mod with_minio {
        mod estate;
        mod flow;
        mod forbidden;
    }
}

use crate::support::Lake;

#[test]
fn a_folder_has_no_policy() {
    let ran = Lake::new().attempt(&["policy", "aws"]);
    assert!(ran.code == 2 && ran.stderr.contains("--lake"), "{ran:?}");
}

mod with_moto {
    use weir_testkit::Moto;

    use super::*;

    #[test]
    #[ignore = "needs moto"]
    fn the_policies_and_the_lifecycle_rules_are_documents_that_aws_takes() {
        let moto = Moto::start();
        let lake = Lake::new().with_env(moto.env()).with_env([("WEIR_LAKE", "s3://lake/weir")]);
        let queue = format!("{}/123456789012/events", moto.endpoint());
        let script = "s3, iam = boto3.client('s3'), boto3.client('iam')
for role, policy in json.loads(sys.argv[1])['roles'].items():
    iam.create_policy(PolicyName=role, PolicyDocument=json.dumps(policy))
s3.create_bucket(Bucket='lake')
s3.put_bucket_lifecycle_configuration(Bucket='lake', LifecycleConfiguration=json.loads(sys.argv[2]))
rules = s3.get_bucket_lifecycle_configuration(Bucket='lake')['Rules']
print(len(iam.list_policies(Scope='Local')['Policies']), len(rules))";
        let all = lake.run(&["policy", "aws", "--sqs", &queue]);
        let rules = lake.run(&["policy", "aws", "--lifecycle", "lake"]);
        assert_eq!(moto.boto3(script, &[&all, &rules]), "13 3");
    }
}
