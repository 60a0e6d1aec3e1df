//! Lets a query name a column such as `VendorID` in any case, without quotes.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    ops::ControlFlow,
};

use arrow::datatypes::DataType;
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
        let schema = table.schema();
        let structs = schema.fields().iter().filter(|it| it.data_type().is_nested());
        spellings.structs.extend(structs.map(|field| field.name().to_lowercase()));
        for name in weir_sql::field_names(&DataType::Struct(schema.fields().clone())) {
            let known =
                spellings.names.entry(name.to_lowercase()).or_insert_with(|| Some(name.to_owned()));
            known.take_if(|known| known != name);
        }
    }
    spellings.names.retain(|lowercase, spelling| {
        spelling.as_ref().is_some_and(|spelling| spelling != lowercase)
    });
    if let Statement::Statement(statement) = statement {
        let ControlFlow::Continue(()) = statement.visit(&mut spellings);
    }
    Ok(())
}

#[derive(Default)]
struct Spellings {
    /// How each column and field is spelled, by its name in lowercase; `None` if they disagree.
    names: BTreeMap<String, Option<String>>,
    /// The columns that have fields, in lowercase. Any other name before a dot is a table's.
    structs: BTreeSet<String>,
}

impl Spellings {
    fn respell(&self, name: &mut Ident) {
        if let (None, Some(Some(spelling))) =
            (name.quote_style, self.names.get(&name.value.to_lowercase()))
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
                let is_struct = self.structs.contains(&path[0].value.to_lowercase());
                path.iter_mut().skip(usize::from(!is_struct)).for_each(|name| self.respell(name));
            }
            _ => weir_sql::respell_fields(expr, |name| self.names.get(name)?.as_deref()),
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
