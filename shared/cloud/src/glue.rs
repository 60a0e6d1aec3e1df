//! The entries in AWS Glue by which Athena finds each dataset's current table.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};
use weir_dataset::DatasetName;
use weir_ledger::{Dataset, Datasets};
use weir_store::{Error, Result};

use crate::aws::Client;

/// The most characters that Glue takes in the description of a table, and of a column.
const DESCRIPTION_CHARS: usize = 2048;
const COMMENT_CHARS: usize = 255;

/// The parameters that only a Delta table has, and only an Iceberg table.
const PROVIDER: &str = "spark.sql.sources.provider";
const METADATA: &str = "metadata_location";

const ABSENT: &str = "EntityNotFoundException";

/// A Glue Data Catalog, with a database for each domain and a table for each dataset.
pub struct Glue {
    client: Client,
    database_prefix: String,
    prefers_iceberg: bool,
}

/// A dataset's entry after a sync.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GlueEntry {
    /// The dataset.
    pub dataset: DatasetName,
    /// The database that holds the entry, which has the dataset's own name.
    pub database: String,
    /// What was, or in a dry run would be, done.
    #[serde(flatten)]
    pub outcome: GlueOutcome,
}

/// What a sync did to an entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum GlueOutcome {
    /// There was none.
    Created,
    /// It had another location, other columns or other descriptions.
    Updated,
    /// It was right.
    Unchanged,
    /// It is as it was, and may be wrong.
    Failed {
        /// Why.
        error: String,
    },
}

/// The fields of a Glue table that Weir sets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Table {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    description: String,
    table_type: String,
    parameters: BTreeMap<String, String>,
    partition_keys: Vec<Column>,
    storage_descriptor: Storage,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Storage {
    location: String,
    columns: Vec<Column>,
    input_format: String,
    output_format: String,
    serde_info: SerdeInfo,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct SerdeInfo {
    serialization_library: String,
    parameters: BTreeMap<String, String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Column {
    name: String,
    r#type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    comment: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Found {
    table: Versioned,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Versioned {
    version_id: Option<String>,
    #[serde(flatten)]
    table: Table,
}

impl Glue {
    /// The catalog that the AWS variables among `settings` lead to. It makes no request yet.
    ///
    /// A database is named `database_prefix` and then its domain.
    pub fn connect(
        settings: impl IntoIterator<Item = (String, String)>,
        database_prefix: &str,
    ) -> Result<Self> {
        if !database_prefix.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            return Err(Error::Invalid(format!(
                "{database_prefix:?} cannot begin the name of a database; \
                 use lowercase letters, digits and underscores"
            )));
        }
        let client = Client::glue(settings).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self { client, database_prefix: database_prefix.to_owned(), prefers_iceberg: false })
    }

    /// The same catalog, in which a table that has Iceberg metadata is registered as Iceberg.
    #[must_use]
    pub fn preferring_iceberg(self, prefers_iceberg: bool) -> Self {
        Self { prefers_iceberg, ..self }
    }

    /// Points each dataset's entry at its current table. One that fails does not stop the others.
    pub async fn sync(&self, datasets: &Datasets, dry_run: bool) -> Result<Vec<GlueEntry>> {
        let mut entries = Vec::new();
        for dataset in datasets.names().await? {
            let database = format!("{}{}", self.database_prefix, dataset.domain());
            let outcome = (self.sync_one(&datasets.get(&dataset), &database, dry_run).await)
                .unwrap_or_else(|error| GlueOutcome::Failed { error: error.to_string() });
            entries.push(GlueEntry { dataset, database, outcome });
        }
        Ok(entries)
    }

    async fn sync_one(
        &self,
        dataset: &Dataset,
        database: &str,
        dry_run: bool,
    ) -> Result<GlueOutcome> {
        let name = dataset.name.dataset();
        let failed = |error| Error::unavailable(format!("cannot sync {database}.{name}"), error);
        let mut wanted = entry(dataset, self.prefers_iceberg).await?;
        let key = json!({"DatabaseName": database, "Name": name});
        let Versioned { version_id, table } = match self.client.call("GetTable", &key).await {
            Ok(Found { table }) => table,
            Err(error) if error.is(ABSENT) => {
                if !dry_run {
                    self.create(database, &wanted).await.map_err(failed)?;
                }
                return Ok(GlueOutcome::Created);
            }
            Err(error) => return Err(failed(error)),
        };
        if dataset_folder(&table) != dataset_folder(&wanted) {
            return Err(Error::Invalid(format!(
                "{database}.{name} is in Glue already, for {:?}, which is no table of this \
                 dataset; delete that entry, or give --database-prefix",
                table.storage_descriptor.location
            )));
        }
        // Other tools keep notes of their own among the parameters.
        let theirs = table
            .parameters
            .clone()
            .into_iter()
            .filter(|(name, _)| ![PROVIDER, METADATA].contains(&&**name));
        wanted.parameters = theirs.chain(wanted.parameters).collect();
        if wanted == table {
            return Ok(GlueOutcome::Unchanged);
        }
        if !dry_run {
            let mut input = json!({"DatabaseName": database, "TableInput": wanted});
            if let Some(version) = version_id {
                input["VersionId"] = version.into();
            }
            self.client.call::<IgnoredAny>("UpdateTable", &input).await.map_err(failed)?;
        }
        Ok(GlueOutcome::Updated)
    }

    /// Makes the database only if it is missing, so that whoever has one needs no right to.
    async fn create(&self, database: &str, table: &Table) -> Result<(), crate::aws::Error> {
        let input = json!({"DatabaseName": database, "TableInput": table});
        match self.add("CreateTable", &input).await {
            Err(error) if error.is(ABSENT) => {
                self.add("CreateDatabase", &json!({"DatabaseInput": {"Name": database}})).await?;
                self.add("CreateTable", &input).await
            }
            outcome => outcome,
        }
    }

    /// Losing to another sync is as good as winning.
    async fn add(&self, operation: &'static str, input: &Value) -> Result<(), crate::aws::Error> {
        match self.client.call::<IgnoredAny>(operation, input).await {
            Err(error) if !error.is("AlreadyExistsException") => Err(error),
            _ => Ok(()),
        }
    }
}

/// The folder that holds every `schema_v` of the entry's table.
fn dataset_folder(table: &Table) -> Option<&str> {
    Some(table.storage_descriptor.location.trim_end_matches('/').rsplit_once('/')?.0)
}

/// The entry that a dataset should have.
async fn entry(dataset: &Dataset, prefers_iceberg: bool) -> Result<Table> {
    let catalog = dataset.journal.catalog().await?;
    let table = catalog.current()?;
    if table.no != catalog.pointer.table {
        return Err(Error::Invalid(format!(
            "{} is still being rebuilt, and readers would miss rows; sync again once the services \
             have filled it",
            dataset.name
        )));
    }
    let (delta, definition) =
        (dataset.delta(table), dataset.journal.definition(table.definition).await?);
    let location = delta.log.uri();
    if !location.starts_with("s3://") {
        return Err(Error::Invalid(format!(
            "{} is at {location}, and Athena reads only S3; give --lake an s3:// URL",
            dataset.name
        )));
    }
    // The log's columns and not the definition's, since those are what a reader will find.
    let latest = delta.latest().await?;
    let schema = latest.metadata.schema()?;
    let column = |name: &String| {
        let described = definition.column(name).and_then(|column| column.description.as_deref());
        Ok(Column {
            name: name.to_lowercase(),
            r#type: hive_type(schema.field_with_name(name).map_err(Error::internal)?.data_type())?,
            comment: one_line(described, COMMENT_CHARS),
        })
    };
    let metadata = match prefers_iceberg && definition.iceberg {
        true => weir_iceberg::metadata_uri(dataset.store(), delta.log.keys()).await?,
        false => None,
    };
    // Iceberg keeps its partitions to itself.
    let partitions = if metadata.is_some() { &[][..] } else { &latest.metadata.partition_columns };
    let others = schema.fields().iter().map(|it| it.name()).filter(|it| !partitions.contains(it));
    let pairs = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
    };
    Ok(Table {
        name: dataset.name.dataset().to_owned(),
        description: one_line(definition.description.as_deref(), DESCRIPTION_CHARS),
        table_type: "EXTERNAL_TABLE".to_owned(),
        parameters: pairs(&match &metadata {
            Some(metadata) => {
                [("EXTERNAL", "TRUE"), ("table_type", "ICEBERG"), (METADATA, metadata)]
            }
            None => [("EXTERNAL", "TRUE"), ("table_type", "DELTA"), (PROVIDER, "delta")],
        }),
        partition_keys: partitions.iter().map(column).collect::<Result<_>>()?,
        storage_descriptor: Storage {
            columns: others.map(column).collect::<Result<_>>()?,
            // What Spark gives a Delta table. With Parquet's formats, an engine that knows no Delta
            // would read every file in the folder, and count rows that are in no version.
            input_format: "org.apache.hadoop.mapred.SequenceFileInputFormat".to_owned(),
            output_format: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat".to_owned(),
            serde_info: SerdeInfo {
                serialization_library: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"
                    .to_owned(),
                parameters: pairs(&[("serialization.format", "1"), ("path", &location)]),
            },
            location,
        },
    })
}

fn hive_type(data_type: &DataType) -> Result<String> {
    Ok(match data_type {
        DataType::Utf8 => "string".to_owned(),
        DataType::Boolean => "boolean".to_owned(),
        DataType::Int32 => "int".to_owned(),
        DataType::Int64 => "bigint".to_owned(),
        DataType::Float64 => "double".to_owned(),
        DataType::Date32 => "date".to_owned(),
        DataType::Timestamp(..) => "timestamp".to_owned(),
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        DataType::Binary => "binary".to_owned(),
        DataType::List(item) => format!("array<{}>", hive_type(item.data_type())?),
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
            format!("map<string,{}>", hive_type(pair[1].data_type())?)
        }
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|it| Ok(format!("{}:{}", it.name(), hive_type(it.data_type())?)));
            format!("struct<{}>", fields.collect::<Result<Vec<_>>>()?.join(","))
        }
        other => return Err(Error::internal(format!("no Glue type for {other}"))),
    })
}

fn one_line(text: Option<&str>, most_chars: usize) -> String {
    let words: Vec<&str> = text.unwrap_or_default().split_whitespace().collect();
    words.join(" ").chars().take(most_chars).collect()
}
