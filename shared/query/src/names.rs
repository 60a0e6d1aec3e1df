//! The names by which SQL reaches a dataset.

use std::{collections::BTreeMap, convert::Infallible, ops::ControlFlow};

use datafusion::{
    common::TableReference,
    sql::{
        parser::Statement,
        sqlparser::ast::{TableFactor, Visit, Visitor},
    },
};
use weir_dataset::DatasetName;
use weir_store::Result;

use crate::failure;

/// Which of a table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum View {
    /// Those that are published.
    Rows,
    /// Those that are rejected.
    Rejects,
    /// Those that wait for approval.
    Held,
}

const SUFFIXES: [(View, &str); 3] =
    [(View::Rejects, "__rejects"), (View::Held, "__held"), (View::Rows, "")];

/// Something that a query can read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Relation {
    /// The dataset.
    pub dataset: DatasetName,
    /// Which of its tables, if not the current one.
    pub schema_v: Option<u32>,
    /// Which of that table's rows.
    pub view: View,
}

impl Relation {
    /// What a name in a query means, whichever catalog it puts before it.
    pub(crate) fn named(reference: &TableReference) -> Option<Self> {
        let (domain, name) = (reference.schema().unwrap_or("default"), reference.table());
        let (view, name) = SUFFIXES
            .into_iter()
            .find_map(|(view, suffix)| Some((view, name.strip_suffix(suffix)?)))?;
        let (name, schema_v) = match name.rsplit_once("__v") {
            Some((name, schema_v)) => (name, Some(schema_v.parse().ok()?)),
            None => (name, None),
        };
        Some(Self { dataset: format!("{domain}.{name}").parse().ok()?, schema_v, view })
    }

    /// The published rows of `dataset`'s current table.
    pub fn rows(dataset: DatasetName) -> Self {
        Self { dataset, schema_v: None, view: View::Rows }
    }

    /// What a name in a query means.
    pub fn of(reference: &TableReference) -> Option<Self> {
        Self::named(reference).filter(|_| reference.catalog().is_none())
    }

    /// Its name in SQL.
    pub fn reference(&self) -> TableReference {
        let schema_v = self.schema_v.map(|schema_v| format!("__v{schema_v}")).unwrap_or_default();
        let suffix = SUFFIXES
            .into_iter()
            .find(|(view, _)| *view == self.view)
            .map_or("", |(_, suffix)| suffix);
        TableReference::partial(
            self.dataset.domain(),
            format!("{}{schema_v}{suffix}", self.dataset.dataset()),
        )
    }
}

/// The tables that `statement` names, apart from its own `WITH` queries. It can read no others.
pub(crate) fn names_in(statement: &Statement) -> Result<Vec<TableReference>> {
    let names = datafusion::sql::resolve::resolve_table_references(statement, true);
    let (mut names, mut calls) = (names.map_err(failure)?.0, Calls::default());
    let mut inner = statement;
    while let Statement::Explain(explain) = inner {
        inner = &explain.statement;
    }
    if let Statement::Statement(query) = inner {
        let ControlFlow::Continue(()) = query.visit(&mut calls);
    }
    names.retain(|name| calls.0.get(&name.to_string()) != Some(&true));
    Ok(names)
}

/// For each name in a FROM, whether it is only ever called, as `generate_series(1, 9)` is.
#[derive(Default)]
struct Calls(BTreeMap<String, bool>);

impl Visitor for Calls {
    type Break = Infallible;

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, args, .. } = table {
            let name = name.to_string().to_lowercase().replace('"', "");
            *self.0.entry(name).or_insert(true) &= args.is_some();
        }
        ControlFlow::Continue(())
    }
}
