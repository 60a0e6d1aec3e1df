//! The text that people gave for cells.
//!
//! It is a row's text, so it is kept in bronze, and the decision only points at it. A purge then
//! leaves none of it in `control/`.

use std::{collections::BTreeMap, sync::Arc};

use weir_journal::{Action, Amendment, DeliveryDecisions, RowId};
use weir_store::{DeliveryId, Error, Result, Stored, keys};

use crate::Dataset;

/// The new text of fixed cells, by row and then by column.
pub type Fixes = BTreeMap<RowId, BTreeMap<String, String>>;

impl Dataset {
    /// `action` as a decision is to hold it. The cells of a fix are written to bronze.
    pub async fn with_cells_in_bronze(&self, action: Action) -> Result<Action> {
        let Action::Fix { file, mut amendments, cells: None } = action else { return Ok(action) };
        let cells = Some(self.store_cells(&amendments).await?);
        amendments.iter_mut().for_each(|amendment| amendment.cells.clear());
        Ok(Action::Fix { file, amendments, cells })
    }

    /// Writes `amendments` with their cells to bronze.
    pub async fn store_cells(&self, amendments: &[Amendment]) -> Result<Stored> {
        let mut upload = self.store().upload(keys::join(&self.fresh_bronze(), "fixed-cells.json")?);
        upload.write(serde_json::to_vec(amendments).map_err(Error::internal)?.into()).await?;
        upload.finish().await
    }

    /// The cells of `delivery` that the decisions in its `decided` have fixed.
    pub async fn fixes(&self, delivery: DeliveryId, decided: &DeliveryDecisions) -> Result<Fixes> {
        let mut fixes = Fixes::new();
        for (_, decision) in &decided.on_rows {
            let amendments = self.amendments(&decision.action).await?;
            for amendment in amendments.iter().filter(|it| it.delivery == delivery) {
                let row = RowId { source: amendment.source.clone(), row: amendment.row };
                let cells = fixes.entry(row).or_default();
                if !cells.is_empty() {
                    // An earlier fix may have had another name for the column.
                    let table = self.journal.table_seen(decision).await?;
                    let then = self.journal.definition(table.definition).await?;
                    let fixed =
                        Vec::from_iter(amendment.cells.keys().filter_map(|it| then.column_for(it)));
                    cells.retain(|name, _| {
                        then.column_for(name).is_none_or(|it| !fixed.contains(&it))
                    });
                }
                cells.extend(amendment.cells.clone());
            }
        }
        Ok(fixes)
    }

    /// Those of `action`, with their cells. They are read only once.
    pub async fn amendments(&self, action: &Action) -> Result<Arc<[Amendment]>> {
        let Action::Fix { amendments, cells, .. } = action else { return Ok(Arc::default()) };
        let erasures = self.journal.erasures(&*self.journal.cached().await?).await?;
        let Some(stored) = cells.as_ref().and_then(|cells| erasures.kept(cells)) else {
            return Ok(amendments.as_slice().into());
        };
        if let Some(known) = self.amendments.get(&stored.key) {
            return Ok(known);
        }
        let amendments: Vec<Amendment> = serde_json::from_slice(&self.whole(stored).await?)
            .map_err(|cause| Error::damaged(&stored.key, cause))?;
        let amendments = Arc::<[Amendment]>::from(amendments);
        self.amendments.insert(stored.key.clone(), amendments.clone());
        Ok(amendments)
    }
}
