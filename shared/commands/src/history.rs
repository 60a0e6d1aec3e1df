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

    /// The file of the history that goes with `definition`, if there is one. A change that waits for
    /// approval changes no history yet.
    pub(crate) async fn history_file(
        &self,
        definition: &Definition,
    ) -> Result<Option<DatasetFile>> {
        let journal = &self.datasets.get(&definition.name).journal;
        if let Some(catalog) = journal.find_catalog().await?
            && journal.definition(catalog.promoted()?.definition).await?.approval
                == Approval::Manual
        {
            let Some(table) = catalog.with_schema_v(definition.schema_v) else { return Ok(None) };
            let current = journal.definition(table.definition).await?;
            if catalog.entry.waiting.is_some()
                || !self.in_its_table(definition).await?.changes_from(&current).is_empty()
            {
                return Ok(None);
            }
        }
        let has_one = definition.write.history
            || definition.gold.is_none() && self.history_catalog(&definition.name).await?.is_some();
        let label = format!("the history of {}", definition.name);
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
