//! Follows a column of a query's result back to the rows of one table.
//!
//! If a column can be followed, then the result rows that have one value in it depend only on the
//! table's rows that give that value, and on other tables. So they can be computed alone.

use datafusion::{
    common::{
        Column, JoinType,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    logical_expr::{Distinct, Expr, LogicalPlan, Volatility, utils::find_window_exprs},
};
use weir_dataset::DatasetName;

use crate::Relation;

/// An expression can double at each step back. One with more terms than this is not followed.
const MOST_TERMS: usize = 1_000;

/// Whether the query gives the same rows whenever it is run.
pub fn is_repeatable(plan: &LogicalPlan) -> bool {
    let changes = |expr: &Expr| {
        Ok(
            matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        )
    };
    count(plan, |node| node.expressions().iter().any(|expr| expr.exists(changes).unwrap_or(true)))
        == 0
}

/// How often the query reads `source`.
pub fn scans(plan: &LogicalPlan, source: &DatasetName) -> usize {
    count(plan, |node| is_scan(node, source))
}

/// The result's column `name`, as an expression on the columns of `source`, which is read once.
pub fn trace(plan: &LogicalPlan, name: &str, source: &DatasetName) -> Option<Expr> {
    let column = plan.schema().columns().into_iter().find(|column| column.name == name)?;
    follow(plan, Expr::Column(column), source)
}

fn count(plan: &LogicalPlan, wanted: impl Fn(&LogicalPlan) -> bool) -> usize {
    let mut found = 0;
    let walked = plan.apply_with_subqueries(|node| {
        found += usize::from(wanted(node));
        Ok(TreeNodeRecursion::Continue)
    });
    walked.map_or(usize::MAX, |_| found)
}

fn is_scan(node: &LogicalPlan, source: &DatasetName) -> bool {
    matches!(node, LogicalPlan::TableScan(scan) if Relation::of(&scan.table_name).is_some_and(|it| it.dataset == *source))
}

/// `expr`, which is on the columns that `plan` gives, as one on the columns of `source`.
/// A node that is not named here ends the trail.
pub fn follow(plan: &LogicalPlan, expr: Expr, source: &DatasetName) -> Option<Expr> {
    let has_subquery = |expr: &Expr| {
        Ok(matches!(expr, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)))
    };
    let mut terms = 0;
    let is_too_large = |_: &Expr| {
        terms += 1;
        Ok(terms > MOST_TERMS)
    };
    if !expr.any_column_refs()
        || expr.exists(has_subquery).ok()?
        || expr.exists(is_too_large).ok()?
    {
        return None;
    }
    let column_of = |input: &LogicalPlan, place: usize| {
        input.schema().columns().get(place).cloned().map(Expr::Column)
    };
    let (input, expr) = match plan {
        LogicalPlan::TableScan(scan) if is_scan(plan, source) => {
            let name = |place: usize| scan.projected_schema.field(place).name();
            return substitute(plan, expr, |place| {
                Some(Column::new_unqualified(name(place)).into())
            });
        }
        LogicalPlan::Filter(filter) => (&filter.input, expr),
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => (&sort.input, expr),
        LogicalPlan::Distinct(Distinct::All(input)) => (input, expr),
        LogicalPlan::SubqueryAlias(alias) => {
            (&alias.input, substitute(plan, expr, |place| column_of(&alias.input, place))?)
        }
        LogicalPlan::Projection(projection) => (
            &projection.input,
            substitute(plan, expr, |place| projection.expr.get(place).cloned())?,
        ),
        // Each row becomes several, which keep its other columns.
        LogicalPlan::Unnest(unnest) => {
            let kept = |place: usize| {
                let from = *unnest.dependency_indices.get(place)?;
                let is_unnested = unnest.struct_type_columns.contains(&from)
                    || unnest.list_type_columns.iter().any(|(list, _)| *list == from);
                column_of(&unnest.input, from).filter(|_| !is_unnested)
            };
            (&unnest.input, substitute(plan, expr, kept)?)
        }
        // A rollup also has rows that sum over all groups.
        LogicalPlan::Aggregate(groups)
            if !groups.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) =>
        {
            (&groups.input, substitute(plan, expr, |place| groups.group_expr.get(place).cloned())?)
        }
        LogicalPlan::Window(window) => {
            let windows = find_window_exprs(&window.window_expr);
            let divides_all = |column: &Expr| {
                windows.iter().all(|it| matches!(it, Expr::WindowFunction(it) if it.params.partition_by.contains(column)))
            };
            let column = |place| column_of(&window.input, place).filter(divides_all);
            (&window.input, substitute(plan, expr, column)?)
        }
        // Only through a side whose rows never come out as nulls.
        LogicalPlan::Join(join) => {
            let sides = match join.join_type {
                JoinType::Inner => vec![&join.left, &join.right],
                JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => vec![&join.left],
                JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => vec![&join.right],
                _ => Vec::new(),
            };
            let has_all = |side: &LogicalPlan| {
                expr.column_refs().iter().all(|column| side.schema().has_column(column))
            };
            (sides.into_iter().find(|side| has_all(side))?, expr)
        }
        _ => return None,
    };
    follow(input, expr, source)
}

/// `expr`, with each column of `plan` replaced by what `meaning` gives for its place.
fn substitute(
    plan: &LogicalPlan,
    expr: Expr,
    meaning: impl Fn(usize) -> Option<Expr>,
) -> Option<Expr> {
    let mut is_whole = true;
    let replaced = expr.transform_up(|node| {
        let Expr::Column(column) = &node else { return Ok(Transformed::no(node)) };
        let meant = plan.schema().maybe_index_of_column(column).and_then(&meaning);
        is_whole &= meant.is_some();
        Ok(Transformed::yes(meant.map_or(node, Expr::unalias)))
    });
    replaced.ok().filter(|_| is_whole).map(|replaced| replaced.data)
}
