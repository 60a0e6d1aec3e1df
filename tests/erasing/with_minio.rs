//! What a bucket keeps from an erasure.

use weir_testkit::Minio;

use super::{ERASE, FILE, PEOPLE, SECRET, ids, incomplete, with_ann};
use crate::support::Lake;

#[test]
#[ignore = "needs MinIO"]
fn old_versions_and_locked_objects_are_named() {
    let minio = Minio::start();
    minio.make_versioned_bucket("versioned");
    minio.make_locked_bucket("locked");
    for name in ["versioned", "locked"] {
        let lake =
            with_ann(Lake::in_bucket(&minio).with_env([("WEIR_LAKE", format!("s3://{name}"))]), "");
        let certificate = incomplete(&lake, &ERASE);
        let unreached = certificate["unreached"].as_array().unwrap();
        let bronze = unreached.iter().find(|it| it["place"] == "bronze/default/people");
        assert!(
            bronze.is_some_and(|it| it["why"].to_string().contains("old versions")),
            "{certificate}"
        );
        assert_eq!(ids(&lake), "1 3");
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_landed_file_that_cannot_be_told_from_a_newer_one_is_named() {
    let minio = Minio::start();
    let lake = Lake::in_bucket(&minio).with_env(SECRET);
    lake.apply(PEOPLE);
    minio.upload("landing/default/people/a.csv", FILE.as_bytes());
    lake.up();
    let unreached = incomplete(&lake, &ERASE)["unreached"].take();
    assert_eq!(unreached.as_array().unwrap().len(), 1, "{unreached}");
    assert!(unreached[0]["why"].to_string().contains("unique_names"), "{unreached}");
    lake.apply(&format!("{PEOPLE}retention: {{unique_names: true}}"));
    assert_eq!(lake.json(&["erase", "--sweep"])["complete"], true);
    assert_eq!(lake.keys("landing"), Vec::<String>::new());
}
