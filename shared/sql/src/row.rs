//! An expression over one row, as in a rule or a computed column.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{DataType, SchemaRef},
};
use datafusion::{
    common::{
        DFSchema, Result, plan_err,
        tree_node::{TreeNode, TreeNodeRecursion},
    },
    execution::SessionState,
    logical_expr::{Expr, Volatility, simplify::SimplifyContext},
    optimizer::simplify_expressions::ExprSimplifier,
    physical_expr::PhysicalExpr,
    prelude::SessionConfig,
    sql::sqlparser::ast,
};
use weir_value::TimeZone;

use crate::{checks, session, time, types};

/// A session registers every function as it is built, so this one is built only once.
static SESSION: LazyLock<SessionState> = LazyLock::new(|| session(SessionConfig::new()).build());

/// A planned expression that gives the same value for the same row, whenever it runs.
#[derive(Debug)]
pub struct RowExpression {
    plan: Arc<dyn PhysicalExpr>,
    data_type: DataType,
    zone: TimeZone,
}

impl RowExpression {
    /// Plans `sql` over the columns `inputs`, whose timestamps it sees on the clocks of `zone`.
    pub fn plan(sql: ast::Expr, inputs: &SchemaRef, zone: TimeZone) -> Result<Self> {
        let schema = Arc::new(DFSchema::try_from(Arc::clone(inputs))?);
        let sql = ast::ExprWithAlias { expr: sql, alias: None };
        let expr = SESSION.create_logical_expr_from_sql_expr(sql, &schema)?;
        expr.apply(refuse_beyond_the_row)?;

        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&schema))
            .with_config_options(Arc::clone(SESSION.config_options()))
            .build();
        let simplifier = ExprSimplifier::new(context);
        let expr = simplifier.coerce(types::settle(expr, &schema, zone)?, &schema)?;
        // Some functions, such as `coalesce`, run only once they have been simplified.
        let expr = simplifier.simplify(checks::add(expr, &schema, zone)?)?;
        let plan = SESSION.create_physical_expr(expr, &schema)?;
        Ok(Self { data_type: plan.data_type(inputs)?, plan, zone })
    }

    /// The type of its values.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Its value for each row. One row that has none fails them all.
    pub fn evaluate(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        self.plan.evaluate(rows)?.into_array(rows.num_rows())
    }

    /// Its `values` as `CAST(… AS VARCHAR)` writes them.
    pub fn as_text(&self, values: &ArrayRef) -> Result<ArrayRef> {
        time::as_text(values, self.zone)
    }
}

fn refuse_beyond_the_row(node: &Expr) -> Result<TreeNodeRecursion> {
    let function = match node {
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            return plan_err!(
                "{}() changes from run to run, so the table could not be rebuilt; \
                 use only the row's columns and constants",
                call.name()
            );
        }
        // A rule runs inside its worker, which one number in a file must not be able to fill.
        Expr::ScalarFunction(call)
            if matches!(
                call.name(),
                "range" | "generate_series" | "array_repeat" | "array_resize"
            ) =>
        {
            return plan_err!("{}() could fill the memory; use it in a gold dataset", call.name());
        }
        Expr::Unnest(_) => {
            return plan_err!("unnest() makes several rows; use it in a gold dataset");
        }
        Expr::AggregateFunction(call) => call.func.name(),
        Expr::WindowFunction(call) => call.fun.name(),
        _ => return Ok(TreeNodeRecursion::Continue),
    };
    plan_err!("{function}() needs other rows; use only this row's columns, or a gold dataset")
}
