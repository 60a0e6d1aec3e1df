//! Lets a query name a column such as `VendorID` in any case, without quotes.

use std::{collections::BTreeMap, convert::Infallible, ops::ControlFlow};

use datafusion::{
    common::Result,
    execution::SessionState,
    sql::{
        parser::Statement,
        sqlparser::ast::{Expr, Ident, Select, SelectItem, VisitMut, VisitorMut},
    },
};

/// Respells each unquoted name that is a column of the query's tables in just one spelling.
pub(crate) async fn match_case(state: &SessionState, statement: &mut Statement) -> Result<()> {
    let mut spellings = Spellings::default();
    for reference in state.resolve_table_references(statement)? {
        let Some(table) = state.schema_for_ref(reference.clone())?.table(reference.table()).await?
        else {
            continue;
        };
        for name in table.schema().fields().iter().map(|field| field.name()) {
            let known =
                spellings.0.entry(name.to_lowercase()).or_insert_with(|| Some(name.clone()));
            known.take_if(|known| known != name);
        }
    }
    spellings.0.retain(|lowercase, spelling| {
        spelling.as_ref().is_some_and(|spelling| spelling != lowercase)
    });
    if let Statement::Statement(statement) = statement {
        let ControlFlow::Continue(()) = statement.visit(&mut spellings);
    }
    Ok(())
}

/// How each column is spelled, by its name in lowercase; `None` if tables disagree.
#[derive(Default)]
struct Spellings(BTreeMap<String, Option<String>>);

impl Spellings {
    fn respell(&self, name: &mut Ident) {
        if let (None, Some(Some(spelling))) =
            (name.quote_style, self.0.get(&name.value.to_lowercase()))
        {
            *name = Ident::with_quote('"', spelling);
        }
    }
}

impl VisitorMut for Spellings {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(name) => self.respell(name),
            Expr::CompoundIdentifier(path) => {
                path.last_mut().into_iter().for_each(|name| self.respell(name))
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// An alias must change with the names that refer to it.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                self.respell(alias);
            }
        }
        ControlFlow::Continue(())
    }
}
