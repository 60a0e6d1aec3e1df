//! Acknowledges alerts.

use std::collections::BTreeMap;

use weir_dataset::DatasetName;
use weir_ledger::Alert;
use weir_store::{Error, Result};

use crate::{Asker, Commands};

impl Commands {
    /// Takes the alerts `ids`, or `all`, off the list of one dataset or of any. Gives those alerts.
    pub async fn acknowledge(
        &self,
        name: Option<&DatasetName>,
        ids: &[String],
        asker: &Asker,
    ) -> Result<Vec<Alert>> {
        let mut alerts = self.reports().alerts(name).await?;
        let names = |id: &String, alert: &Alert| id == "all" || *id == alert.id;
        if let Some(id) =
            ids.iter().find(|id| *id != "all" && !alerts.iter().any(|it| names(id, it)))
        {
            return Err(Error::Invalid(format!(
                "there is no alert {id:?}, or it has ended; `weir alerts` lists those that are open"
            )));
        }
        alerts.retain(|alert| ids.iter().any(|id| names(id, alert)));
        let mut by_dataset = BTreeMap::<_, Vec<_>>::new();
        alerts.iter().for_each(|it| by_dataset.entry(&it.dataset).or_default().push(it.id.clone()));
        for (name, ids) in by_dataset.into_iter().filter(|_| !asker.dry_run) {
            self.datasets.get(name).acknowledge(&ids, &self.act(asker)).await?;
        }
        Ok(alerts)
    }
}
