//! How two tables differ, in the columns of the newer.

use arrow::datatypes::FieldRef;
use datafusion::{
    common::{Result as Planned, ScalarValue},
    functions_aggregate::sum::sum,
    logical_expr::{Expr, ident, lit, try_cast},
    prelude::DataFrame,
};
use weir_store::Result;

use crate::{Answer, Relation, Sql, failure};

/// No column has this name, as none has a space.
const TIMES: &str = "times more";

impl Sql {
    /// Each row that `new` has more or less often than `old`, sorted by `order` and then the rest.
    ///
    /// One more column comes last, and says how many times more: a negative number for fewer.
    pub async fn difference(
        &self,
        old: &Relation,
        new: &Relation,
        order: &[String],
    ) -> Result<Answer> {
        let (old, new) = (self.frame(old).await?, self.frame(new).await?);
        Answer::of(difference(old, new, order).map_err(failure)?).await
    }
}

fn difference(old: DataFrame, new: DataFrame, order: &[String]) -> Planned<DataFrame> {
    let names: Vec<String> = new.schema().fields().iter().map(|it| it.name().clone()).collect();
    let old = {
        let column = |field: &FieldRef| {
            let is_there = old.schema().has_column_with_unqualified_name(field.name());
            let values = if is_there { ident(field.name()) } else { lit(ScalarValue::Null) };
            try_cast(values, field.data_type().clone()).alias(field.name())
        };
        let columns = Vec::from_iter(new.schema().fields().iter().map(column));
        old.select(columns)?
    };
    let both = old.with_column(TIMES, lit(-1_i64))?.union(new.with_column(TIMES, lit(1_i64))?)?;
    let counted =
        both.aggregate(names.iter().map(ident).collect(), vec![sum(ident(TIMES)).alias(TIMES)])?;
    // With a key, the old row comes just before the new one that takes its place.
    let sign = (!order.is_empty()).then(|| ident(TIMES));
    let rest = names.iter().filter(|name| !order.contains(name)).map(ident);
    let order: Vec<Expr> = order.iter().map(ident).chain(sign).chain(rest).collect();
    counted.filter(ident(TIMES).not_eq(lit(0_i64)))?.sort_by(order)
}
