//! SQL over the datasets of a Weir lake.
//!
//! | Name | Holds |
//! |---|---|
//! | `domain.dataset` | the table in force |
//! | `domain.dataset__rejects` | the rows that are set aside now, each with its latest verdict |
//! | `domain.dataset__held` | the accepted rows of deliveries that wait at the gate; for gold, the table as its held run would make it |
//! | `domain.dataset__v2`, `domain.dataset__v2__rejects`, … | the same for one `schema_v` |

mod difference;
mod gold;
mod loose;
mod names;
mod parts;
mod pins;
mod prune;
mod reach;
mod spelling;
mod tables;
mod travel;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use datafusion::{
    common::DataFusionError,
    execution::{
        memory_pool::FairSpillPool, object_store::ObjectStoreUrl, runtime_env::RuntimeEnvBuilder,
    },
    prelude::{DataFrame, SQLOptions, SessionConfig, SessionContext},
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use weir_dataset::Definition;
use weir_lake::{Error, Result};
use weir_ledger::Datasets;

pub use crate::{
    names::{Relation, View},
    parts::File,
    pins::Pins,
    travel::When,
};
use crate::{
    parts::Parts,
    tables::{Domains, Tables},
};

/// What DataFusion calls the lake's store.
const STORE: &str = "weir://lake";

/// Rows take up to about this many times more room in memory than in Parquet.
const EXPANSION: u64 = 16;

/// Each thread of a query needs about this much memory to sort and spill.
const THREAD_BYTES: usize = 128 << 20;

/// A batch may have one row for each this many bytes of the limit.
const BYTES_PER_BATCH_ROW: usize = 128 << 10;

/// How a session reads.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which version of each table.
    pub when: When,
    /// What takes a pin on each version that is read.
    pub pins: Option<Pins>,
}

/// Runs queries, one at a time. They can only read, and only datasets.
pub struct Sql {
    context: SessionContext,
    tables: Arc<Tables>,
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
        Self::with(datasets, Options::default())
    }

    /// A session on `datasets` that reads as `options` say.
    pub fn with(datasets: &Datasets, options: Options) -> Result<Self> {
        let context = session(datasets)?;
        let (bound, opened) = Default::default();
        let tables = Arc::new(Tables { datasets: datasets.clone(), options, bound, opened });
        context.register_catalog("weir", Arc::new(Domains(tables.clone())));
        Ok(Self { context, tables })
    }

    /// From here on, `relation` has the columns of `definition` and the rows of `files`.
    pub fn bind(&self, relation: Relation, definition: &Definition, files: Vec<File>) {
        locked(&self.tables.bound).insert(relation, Arc::new(Parts::of(definition, files)));
    }

    /// Runs one query.
    pub async fn query(&self, sql: &str) -> Result<Answer> {
        Answer::of(self.plan(sql).await?).await
    }

    /// A relation, for a query that is built in code, so that users' text never becomes SQL.
    pub async fn frame(&self, relation: &Relation) -> Result<DataFrame> {
        locked(&self.tables.opened).clear();
        let frame = self.context.table(relation.reference()).await.map_err(failure)?;
        Ok(self.fit_memory(frame))
    }

    /// Plans one query.
    pub async fn plan(&self, sql: &str) -> Result<DataFrame> {
        locked(&self.tables.opened).clear();
        Ok(self.fit_memory(self.select(sql).await.map_err(failure)?))
    }

    /// A hash join cannot spill, so tables that may not fit in memory are joined by sorting.
    fn fit_memory(&self, frame: DataFrame) -> DataFrame {
        let (mut state, plan) = frame.into_parts();
        state.config_mut().options_mut().optimizer.prefer_hash_join = self.tables.size_bytes()
            * EXPANSION
            < self.tables.datasets.lake().memory().step_bytes() as u64;
        DataFrame::new(state, plan)
    }

    async fn select(&self, sql: &str) -> Result<DataFrame, DataFusionError> {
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

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn session(datasets: &Datasets) -> Result<SessionContext> {
    let memory_bytes = datasets.lake().memory().step_bytes();
    let mut config = SessionConfig::new().with_default_catalog_and_schema("weir", "default");
    // Every step of a query holds a few batches that it cannot spill.
    config = config.with_batch_size((memory_bytes / BYTES_PER_BATCH_ROW).clamp(128, 8_192));
    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    let execution = &mut options.execution;
    // With only one, DataFusion never joins by sorting.
    execution.target_partitions =
        execution.target_partitions.min(memory_bytes / THREAD_BYTES).max(2);
    execution.sort_spill_reservation_bytes =
        execution.sort_spill_reservation_bytes.min(memory_bytes / 64);
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory_bytes)));
    let context =
        SessionContext::new_with_config_rt(config, runtime.build_arc().map_err(Error::internal)?);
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
    // A failure to fetch a footer comes as a Parquet error, with the store's turned into text.
    let is_unread = |cause: &&(dyn std::error::Error + 'static)| {
        cause.is::<datafusion::object_store::Error>()
            || cause.is::<datafusion::parquet::errors::ParquetError>()
    };
    if let Some(cause) = causes.find(is_unread) {
        return Error::unavailable("cannot read a file that the query needs", cause.to_string());
    }
    let cause = match error.find_root() {
        DataFusionError::SQL(cause, _) => cause.to_string().replace("sql parser error: ", ""),
        DataFusionError::ResourcesExhausted(_) => {
            "it needs more memory than it may use, or more room in the temporary folder; raise WEIR_MEMORY, or set TMPDIR".into()
        }
        other => other.message().into_owned(),
    };
    Error::Invalid(format!("cannot run the query: {}", cause.trim_end_matches('.')))
}
