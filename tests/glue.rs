//! `weir glue sync`.

use serde_json::{Value, json};
use weir_testkit::{Reply, Stub};

use crate::support::{Lake, Payments};

#[test]
fn a_table_outside_s3_is_refused_and_glue_is_not_asked() {
    let glue = Stub::start(|_| Reply::new(500, ""));
    let keys = [("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", "secret")];
    let lake = Lake::with(Payments::DEFINITION).with_env(keys);
    let lake = lake.with_env([("AWS_ENDPOINT_URL_GLUE", glue.endpoint())]);
    let ran = lake.attempt(&["glue", "sync"]);
    assert!(ran.code == 1 && ran.stdout.contains("Athena reads only S3"), "{ran:?}");
    assert_eq!(lake.attempt(&["glue", "sync", "--database-prefix", "My-"]).code, 2);
    assert!(glue.take_requests().is_empty());
}

mod with_moto {
    use weir_testkit::{Moto, wait_until_blocking};

    use super::*;
    use crate::support::Process;

    const FIRST: &str = "
name: shop.orders
description: What was sold
columns:
  - {name: Id, type: int64, description: \"The till's\\nnumber\"}
  - {name: sold_at, type: timestamp, required: true}
  - {name: amount, type: 'decimal(18,2)'}
  - {name: paid, type: bool}
partition_by: [year(sold_at)]
";
    const SECOND: &str = "{name: shop.orders, schema_v: 2, columns: [{name: Id, type: string}]}";
    const GOLD: &str = "{name: books.sales, sql: 'SELECT count(*) AS n FROM shop.orders'}";

    fn lake(moto: &Moto) -> Lake {
        moto.boto3("boto3.client('s3').create_bucket(Bucket='lake')", &[]);
        Lake::new().with_env(moto.env()).with_env([("WEIR_LAKE", "s3://lake/weir")])
    }

    /// As AWS's own client reads it.
    fn table(moto: &Moto, database: &str, name: &str) -> Value {
        let script =
            "table = boto3.client('glue').get_table(DatabaseName=sys.argv[1], Name=sys.argv[2])
print(json.dumps(table['Table'], default=str))";
        serde_json::from_str(&moto.boto3(script, &[database, name])).unwrap()
    }

    fn outcomes(lake: &Lake, options: &[&str]) -> Vec<String> {
        let ran = lake.attempt(&[&["glue", "sync", "--json"], options].concat());
        let entries: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(ran.code, i32::from(entries.iter().any(|it| it["error"].is_string())));
        entries.iter().map(|entry| entry["outcome"].as_str().unwrap().to_owned()).collect()
    }

    #[test]
    #[ignore = "needs moto"]
    fn entries_are_made_once_and_follow_a_promotion() {
        let moto = Moto::start();
        let lake = lake(&moto);
        lake.apply(FIRST);
        lake.apply(GOLD);
        assert_eq!(outcomes(&lake, &["--dry-run"]), ["created"; 2]);
        assert_eq!(outcomes(&lake, &[]), ["created"; 2]);
        assert_eq!(outcomes(&lake, &[]), ["unchanged"; 2]);

        let orders = table(&moto, "shop", "orders");
        let storage = &orders["StorageDescriptor"];
        assert_eq!(orders["Parameters"]["table_type"], "DELTA");
        assert_eq!(orders["Description"], "What was sold");
        assert_eq!(storage["Location"], "s3://lake/weir/silver/shop/orders/schema_v=1");
        assert_eq!(storage["SerdeInfo"]["Parameters"]["path"], storage["Location"]);
        assert_eq!(orders["PartitionKeys"], json!([{"Name": "year", "Type": "int"}]));
        assert_eq!(
            storage["Columns"].as_array().unwrap()[..4],
            [
                json!({"Name": "id", "Type": "bigint", "Comment": "The till's number"}),
                json!({"Name": "sold_at", "Type": "timestamp"}),
                json!({"Name": "amount", "Type": "decimal(18,2)"}),
                json!({"Name": "paid", "Type": "boolean"}),
            ]
        );

        // A table that is only built beside the first is not yet the one to read.
        lake.apply(SECOND);
        assert_eq!(outcomes(&lake, &[]), ["unchanged"; 2]);
        let watch = Process::start(&lake, &["glue", "sync", "--watch", "--sweep", "1s"]);
        lake.run(&["promote", "shop.orders"]);
        lake.up();
        wait_until_blocking("the entry is updated", || watch.log().contains("updated an entry"));
        assert!(watch.stop().success());
        let orders = table(&moto, "shop", "orders");
        let storage = &orders["StorageDescriptor"];
        assert_eq!(storage["Location"], "s3://lake/weir/silver/shop/orders/schema_v=2");
        assert_eq!(storage["Columns"][0], json!({"Name": "id", "Type": "string"}));
        assert_eq!(orders["PartitionKeys"], json!([]));
    }

    #[test]
    #[ignore = "needs moto"]
    fn the_iceberg_form_is_registered_if_asked_for_and_follows_each_commit() {
        let moto = Moto::start();
        let lake = lake(&moto);
        lake.apply(&format!("{FIRST}iceberg: true"));
        assert_eq!(outcomes(&lake, &[]), ["created"]);
        for id in 1..=2 {
            lake.load("shop.orders", "a.csv", format!("Id,sold_at\n{id},2026-03-01\n"));
            assert_eq!(outcomes(&lake, &["--iceberg"]), ["updated"]);
            let uri = &lake.status("shop.orders")["iceberg_uri"];
            let expected =
                json!({"EXTERNAL": "TRUE", "table_type": "ICEBERG", "metadata_location": uri});
            assert_eq!(table(&moto, "shop", "orders")["Parameters"], expected);
        }
    }

    #[test]
    #[ignore = "needs moto"]
    fn a_table_that_lost_its_log_moves_only_once_it_is_filled_again() {
        let moto = Moto::start();
        let lake = lake(&moto);
        lake.apply(FIRST);
        assert_eq!(outcomes(&lake, &[]), ["created"]);
        let location = || table(&moto, "shop", "orders")["StorageDescriptor"]["Location"].clone();
        let before = location();
        let lose =
            "boto3.resource('s3').Bucket('lake').objects.filter(Prefix=sys.argv[1]).delete()";
        moto.boto3(lose, &["weir/silver/shop/orders/schema_v=1/"]);

        lake.run(&["rebuild", "shop.orders"]);
        assert_eq!((outcomes(&lake, &[]), location()), (vec!["failed".into()], before.clone()));
        lake.up();
        assert_eq!(outcomes(&lake, &[]), ["updated"]);
        assert_eq!(location(), lake.status("shop.orders")["table_uri"]);
        assert_ne!(location(), before);
    }

    #[test]
    #[ignore = "needs moto"]
    fn anothers_table_is_left_alone_and_one_that_athena_made_is_taken_over() {
        let moto = Moto::start();
        let lake = lake(&moto);
        lake.apply(FIRST);
        lake.apply(GOLD);
        let script = "glue = boto3.client('glue')
for database, name, location in zip(*[iter(sys.argv[1:])] * 3):
    glue.create_database(DatabaseInput={'Name': database})
    glue.create_table(DatabaseName=database, TableInput={
        'Name': name, 'Parameters': {'team': 'red'}, 'StorageDescriptor': {'Location': location}})";
        let (theirs, ours) = ("s3://other/sales", "s3://lake/weir/silver/shop/orders/schema_v=1/");
        moto.boto3(script, &["books", "sales", theirs, "shop", "orders", ours]);

        assert_eq!(outcomes(&lake, &[]), ["failed", "updated"]);
        assert_eq!(table(&moto, "books", "sales")["StorageDescriptor"]["Location"], theirs);
        let parameters = &table(&moto, "shop", "orders")["Parameters"];
        assert_eq!([&parameters["team"], &parameters["table_type"]], ["red", "DELTA"]);

        assert_eq!(outcomes(&lake, &["--database-prefix", "weir_"]), ["created"; 2]);
        let location = &table(&moto, "weir_books", "sales")["StorageDescriptor"]["Location"];
        assert_eq!(location, "s3://lake/weir/gold/books/sales/schema_v=1");
    }
}
