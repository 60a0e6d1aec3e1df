//! Takes each step through every expression of a query, those of its subqueries too.

use std::sync::Arc;

use datafusion::{
    common::{
        DFSchema, ExprSchema, Result,
        config::ConfigOptions,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{
        Expr, LogicalPlan, Projection, Subquery, cast, expr_rewriter::NamePreserver,
        utils::merge_schema,
    },
    optimizer::{Analyzer, AnalyzerRule},
};
use weir_value::TimeZone;

use crate::{aggregates, checks, time, types};

type Rule = Arc<dyn AnalyzerRule + Send + Sync>;

/// DataFusion's rules, between Weir's.
pub(crate) fn rules() -> Vec<Rule> {
    let (before, after): (Rule, Rule) = (Arc::new(Step::Types), Arc::new(Step::Checks));
    [vec![before], Analyzer::new().rules, vec![after]].concat()
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Types,
    Checks,
}

impl AnalyzerRule for Step {
    fn name(&self) -> &str {
        match self {
            Self::Types => "weir_types",
            Self::Checks => "weir_checks",
        }
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = self.plan(plan, &DFSchema::empty())?;
        match self {
            Self::Types => Ok(plan),
            Self::Checks => in_utc(plan),
        }
    }
}

impl Step {
    /// `outer` has the columns of the queries around `plan`.
    fn plan(self, plan: LogicalPlan, outer: &DFSchema) -> Result<LogicalPlan> {
        Ok(plan.transform_up(|node| self.node(node, outer).map(Transformed::yes))?.data)
    }

    fn node(self, node: LogicalPlan, outer: &DFSchema) -> Result<LogicalPlan> {
        let mut schema = merge_schema(&node.inputs());
        schema.merge(outer);
        let names = NamePreserver::new(&node);
        let rewrite = |expr: Expr| {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(self.expr(expr, &schema, outer)?)))
        };
        let node = node.map_expressions(|expr| match expr {
            // With an alias, it would no longer be taken for a grouping set.
            Expr::GroupingSet(_) => expr.map_children(rewrite),
            _ => rewrite(expr),
        })?;
        match self {
            Self::Types => types::of_inputs(node.data)?.recompute_schema(),
            Self::Checks => aggregates::widen(node.data.recompute_schema()?),
        }
    }

    fn expr(self, expr: Expr, schema: &DFSchema, outer: &DFSchema) -> Result<Expr> {
        let within = expr.transform_up(|mut expr| {
            if let Some(Subquery { subquery, outer_ref_columns, .. }) = subquery_of(&mut expr) {
                *subquery = Arc::new(self.plan(LogicalPlan::clone(subquery), schema)?);
                *outer_ref_columns = subquery.all_out_ref_exprs();
            } else if let Expr::OuterReferenceColumn(field, column) = &mut expr
                && let Ok(now) = outer.field_from_column(column)
            {
                // It has a copy of the column's type, which this step may have changed.
                *field = Arc::clone(now);
            }
            Ok(Transformed::yes(expr))
        })?;
        match self {
            Self::Types => types::settle(within.data, schema, TimeZone::UTC),
            Self::Checks => checks::add(within.data, schema, TimeZone::UTC),
        }
    }
}

fn subquery_of(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(exists) => Some(&mut exists.subquery),
        Expr::InSubquery(among) => Some(&mut among.subquery),
        Expr::SetComparison(comparison) => Some(&mut comparison.subquery),
        _ => None,
    }
}

/// Arrow would print a result that is in a named zone by its own, older, database.
fn in_utc(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_named = |data_type| time::named_zone(data_type, TimeZone::UTC).is_some();
    if !plan.schema().fields().iter().any(|field| is_named(field.data_type())) {
        return Ok(plan);
    }
    let columns = plan.schema().iter().map(|(table, field)| {
        let column = Expr::from((table, field));
        if is_named(field.data_type()) {
            return cast(column, time::instant()).alias_qualified(table.cloned(), field.name());
        }
        column
    });
    Ok(LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::new(plan))?))
}
