//! Keeps the definition of `DATASET__history` in step with that of its dataset.

use weir_dataset::{Approval, DatasetName, Definition};
use weir_journal::Catalog;
use weir_store::{Error, Result};

use crate::{ApplyError, Asker, Commands, DatasetFile};

impl Commands {
    /// The catalog of the history of `name`, if it has ever had one.
    async fn history_catalog(&self, name: &DatasetName) -> Result<Option<Catalog>> {
        match name.history_of() {
            None => self.datasets.get(&name.history()).journal.find_catalog().await,
            Some(_) => Ok(None),
        }
    }

    /// Whether `name` has a history with a live table of this `schema_v`.
    pub(crate) async fn history_has(&self, name: &DatasetName, schema_v: u32) -> Result<bool> {
        Ok(self.history_catalog(name).await?.is_some_and(|it| it.with_schema_v(schema_v).is_some()))
    }

    /// The file of the history that goes with `new`, if there is one. A change that waits for
    /// approval changes no history yet.
    pub(crate) async fn history_file(&self, new: &Definition) -> Result<Option<DatasetFile>> {
        let (journal, mut current) = (&self.datasets.get(&new.name).journal, None);
        if let Some(catalog) = journal.find_catalog().await?
            && journal.definition(catalog.promoted()?.definition).await?.approval
                == Approval::Manual
        {
            let Some(table) = catalog.with_schema_v(new.schema_v) else { return Ok(None) };
            current = Some(journal.definition(table.definition).await?);
        }
        let definition = current.as_deref().unwrap_or(new);
        let has_one = definition.write.history
            || definition.gold.is_none() && self.history_catalog(&new.name).await?.is_some();
        let label = format!("the history of {}", new.name);
        Ok(has_one.then(|| DatasetFile { label, text: definition.history_file() }))
    }

    /// Has the history of `name` follow the definitions that are now in effect.
    pub(crate) async fn apply_history(&self, name: &DatasetName, asker: &Asker) -> Result<()> {
        let journal = &self.datasets.get(name).journal;
        for table in Vec::from_iter(journal.catalog().await?.live()) {
            let file = self.history_file(&*journal.definition(table.definition).await?).await?;
            match Box::pin(self.register(&Vec::from_iter(file), asker)).await {
                Ok(_) => {}
                Err(ApplyError::Lake(error)) => return Err(error),
                Err(ApplyError::Mistakes(mistakes)) => {
                    return Err(Error::Invalid(mistakes.join("; ")));
                }
            }
        }
        Ok(())
    }
}
