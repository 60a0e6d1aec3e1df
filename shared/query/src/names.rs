//! The names by which SQL reaches a dataset.

use datafusion::common::TableReference;
use weir_dataset::DatasetName;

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

    pub(crate) fn reference(&self) -> TableReference {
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
