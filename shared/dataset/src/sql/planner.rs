//! DataFusion, set up so that an expression is exact, repeatable and in the dataset's time zone.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Cast, Expr, TryCast, Volatility};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use weir_value::{ColumnType, TimeZone};

use crate::arrow_type;

/// Plans expressions for the datasets of one time zone.
pub(super) struct Planner {
    session: SessionState,
    zone: Arc<str>,
}

impl Planner {
    /// A session registers every function as it is built, so each zone's is built only once.
    pub(super) fn of(zone: TimeZone) -> Result<Arc<Self>> {
        static PLANNERS: LazyLock<Mutex<HashMap<TimeZone, Arc<Planner>>>> =
            LazyLock::new(Mutex::default);
        let mut planners = PLANNERS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(planner) = planners.get(&zone) {
            return Ok(Arc::clone(planner));
        }
        let mut config = SessionConfig::new();
        let options = config.options_mut();
        options.sql_parser.parse_float_as_decimal = true;
        options.sql_parser.map_string_types_to_utf8view = false;
        options.set("datafusion.execution.time_zone", zone.name())?;
        let session = SessionStateBuilder::new()
            .with_config(config)
            .with_scalar_functions(SessionStateDefaults::default_scalar_functions())
            .with_expr_planners(SessionStateDefaults::default_expr_planners())
            .build();
        let planner = Arc::new(Self { session, zone: zone.name().into() });
        planners.insert(zone, Arc::clone(&planner));
        Ok(planner)
    }

    /// How SQL sees a column: a timestamp is local, so that its day is that of `partition_by`.
    pub(super) fn data_type(&self, column_type: ColumnType) -> DataType {
        match arrow_type(column_type) {
            DataType::Timestamp(unit, _) => DataType::Timestamp(unit, Some(Arc::clone(&self.zone))),
            other => other,
        }
    }

    pub(super) fn parse(&self, text: &str) -> Result<ExprWithAlias> {
        let dialect = self.session.config_options().sql_parser.dialect;
        self.session.sql_to_expr_with_alias(text, &dialect)
    }

    pub(super) fn plan(
        &self,
        sql: ExprWithAlias,
        inputs: &SchemaRef,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        let schema = Arc::new(DFSchema::try_from(Arc::clone(inputs))?);
        let expr = self.session.create_logical_expr_from_sql_expr(sql, &schema)?;
        expr.apply(refuse_unrepeatable)?;

        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&schema))
            .with_config_options(Arc::clone(self.session.config_options()))
            .build();
        let simplifier = ExprSimplifier::new(context);
        // Written casts first, as they decide what coercion adds; then the casts that it added.
        let expr = self.localise_casts(expr)?;
        let expr = self.localise_casts(simplifier.coerce(expr, &schema)?)?;
        // Some functions, such as `coalesce`, run only once they have been simplified.
        let expr = simplifier.simplify(simplifier.coerce(expr, &schema)?)?;
        Ok(self.session.create_physical_expr(expr, &schema)?.transform_up(fail_on_overflow)?.data)
    }

    /// DataFusion casts to nanoseconds with no zone. That would compare a date with a timestamp's
    /// day in UTC, and overflow on any year past 2262.
    fn localise_casts(&self, expr: Expr) -> Result<Expr> {
        let localised = |data_type: &DataType| match data_type {
            DataType::Timestamp(TimeUnit::Nanosecond, zone) => Some(DataType::Timestamp(
                TimeUnit::Microsecond,
                Some(Arc::clone(zone.as_ref().unwrap_or(&self.zone))),
            )),
            _ => None,
        };
        let rewritten = expr.transform_up(|node| {
            Ok(match node {
                Expr::Cast(cast) if let Some(to) = localised(cast.field.data_type()) => {
                    Transformed::yes(Expr::Cast(Cast::new(cast.expr, to)))
                }
                Expr::TryCast(cast) if let Some(to) = localised(cast.field.data_type()) => {
                    Transformed::yes(Expr::TryCast(TryCast::new(cast.expr, to)))
                }
                other => Transformed::no(other),
            })
        });
        Ok(rewritten?.data)
    }
}

fn refuse_unrepeatable(node: &Expr) -> Result<TreeNodeRecursion> {
    match node {
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            plan_err!(
                "{}() changes from run to run, so the table could not be rebuilt; \
                 use only the row's columns and constants",
                call.name()
            )
        }
        _ => Ok(TreeNodeRecursion::Continue),
    }
}

/// Left alone, DataFusion lets integer arithmetic wrap around.
fn fail_on_overflow(node: Arc<dyn PhysicalExpr>) -> Result<Transformed<Arc<dyn PhysicalExpr>>> {
    Ok(match node.downcast_ref::<BinaryExpr>() {
        Some(binary) => Transformed::yes(Arc::new(binary.clone().with_fail_on_overflow(true))),
        None => Transformed::no(node),
    })
}
