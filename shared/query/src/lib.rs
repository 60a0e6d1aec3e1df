//! SQL over the datasets of a Weir lake.
//!
//! | Name | Holds |
//! |---|---|
//! | `domain.dataset` | the table in force |
//! | `domain.dataset__rejects` | the rows that are set aside now, each with its latest verdict |
//! | `domain.dataset__held` | the accepted rows of deliveries that wait at the gate |
//! | `domain.dataset__v2`, `domain.dataset__v2__rejects`, … | the same for one `schema_v` |

mod names;
mod parts;
mod spelling;
mod tables;

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use datafusion::{
    common::DataFusionError,
    execution::object_store::ObjectStoreUrl,
    prelude::{DataFrame, SQLOptions, SessionConfig, SessionContext},
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use weir_lake::{Error, Result};
use weir_ledger::Datasets;

pub use crate::names::{Relation, View};

/// What DataFusion calls the lake's store.
const STORE: &str = "weir://lake";

/// Runs queries. They can only read, and only datasets.
pub struct Sql {
    context: SessionContext,
}

/// The result of a query, as it is computed.
pub struct Answer {
    /// Its columns.
    pub schema: SchemaRef,
    /// Its rows.
    pub batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Sql {
    /// A session on `datasets`. Each query sees the newest version of each table.
    pub fn new(datasets: &Datasets) -> Result<Self> {
        let context = session(datasets)?;
        context.register_catalog("weir", Arc::new(tables::Domains(datasets.clone())));
        Ok(Self { context })
    }

    /// Runs one query.
    pub async fn query(&self, sql: &str) -> Result<Answer> {
        Answer::of(self.plan(sql).await.map_err(failure)?).await
    }

    /// A relation, for a query that is built in code, so that users' text never becomes SQL.
    pub async fn frame(&self, relation: &Relation) -> Result<DataFrame> {
        self.context.table(relation.reference()).await.map_err(failure)
    }

    async fn plan(&self, sql: &str) -> Result<DataFrame, DataFusionError> {
        let state = self.context.state();
        let mut statement =
            state.sql_to_statement(sql, &state.config_options().sql_parser.dialect)?;
        spelling::match_case(&state, &mut statement).await?;
        let plan = state.statement_to_plan(statement).await?;
        let read_only = SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false);
        read_only.verify_plan(&plan).map_err(|_| {
            DataFusionError::Plan(
                "only a SELECT is allowed; tables change by the files that land".into(),
            )
        })?;
        Ok(DataFrame::new(state, plan))
    }
}

impl Answer {
    /// Runs a query that was built from [`Sql::frame`].
    pub async fn of(frame: DataFrame) -> Result<Self> {
        let batches = frame.execute_stream().await.map_err(failure)?;
        Ok(Self { schema: batches.schema(), batches: batches.map_err(failure).boxed() })
    }
}

fn session(datasets: &Datasets) -> Result<SessionContext> {
    let mut config = SessionConfig::new().with_default_catalog_and_schema("weir", "default");
    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    let context = SessionContext::new_with_config(config);
    let store = ObjectStoreUrl::parse(STORE).map_err(Error::internal)?;
    context.register_object_store(store.as_ref(), datasets.lake().store().objects().clone());
    Ok(context)
}

/// Tells a failure of the lake from a mistake in the query.
pub fn failure(error: DataFusionError) -> Error {
    let mut causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    if let Some(ours) = causes.clone().find_map(|cause| cause.downcast_ref::<Error>()) {
        return if ours.is_transient() {
            Error::unavailable("cannot run the query", ours.to_string())
        } else {
            Error::Invalid(ours.to_string())
        };
    }
    if let Some(cause) = causes.find(|cause| cause.is::<datafusion::object_store::Error>()) {
        return Error::unavailable("cannot read a file that the query needs", cause.to_string());
    }
    let cause = match error.find_root() {
        DataFusionError::SQL(cause, _) => cause.to_string().replace("sql parser error: ", ""),
        other => other.message().into_owned(),
    };
    Error::Invalid(format!("cannot run the query: {}", cause.trim_end_matches('.')))
}
