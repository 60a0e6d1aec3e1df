//! Dry runs. Nothing here predicts: the real services do the work in a sandbox.
//!
//! The dataset is copied twice, the command is given in one copy, and the services finish both. The
//! difference is then the command's own doing, whatever other work was open. To finish that work
//! first would not do, as a command means the rows that there are when it is given.

mod cast;
mod fates;
mod forecast;

use std::collections::BTreeSet;

use weir_dataset::DatasetName;
use weir_lake::{Error, Result, Sandbox};
use weir_ledger::Datasets;

pub use self::{
    cast::{Cast, Casting},
    fates::FateChange,
    forecast::{Forecast, TableForecast},
};
use crate::{Admin, Asker, Effect};

/// Where a command is given: in the lake itself, or for a dry run in a sandbox.
pub(crate) struct Venue {
    pub(crate) admin: Admin,
    pub(crate) asker: Asker,
    rehearsal: Option<Rehearsal>,
}

struct Rehearsal {
    name: DatasetName,
    casting: Casting,
    /// The copy in which the command is given.
    with: Sandbox,
    without: Sandbox,
}

impl Admin {
    /// The same, but each dry run is played through by these services, and has a [`Forecast`].
    #[must_use]
    pub fn with_rehearsals(self, casting: Casting) -> Self {
        Self { casting: Some(casting), ..self }
    }

    pub(crate) async fn venue(&self, name: &DatasetName, asker: &Asker) -> Result<Venue> {
        let Some(casting) = self.casting.filter(|_| asker.dry_run) else {
            return Ok(Venue { admin: self.clone(), asker: asker.clone(), rehearsal: None });
        };
        let names = self.and_its_sources(name).await?;
        let with = Box::pin(Sandbox::of(self.datasets.lake(), &names)).await?;
        Ok(Venue {
            admin: Self::new(Datasets::new(with.lake()), weir_bus::in_process()),
            asker: Asker { dry_run: false, ..asker.clone() },
            rehearsal: Some(Rehearsal { name: name.clone(), casting, without: with.fork(), with }),
        })
    }

    /// `name`, and every dataset that it is computed from.
    async fn and_its_sources(&self, name: &DatasetName) -> Result<BTreeSet<DatasetName>> {
        let (mut names, mut unseen) = (BTreeSet::from([name.clone()]), vec![name.clone()]);
        while let Some(name) = unseen.pop() {
            let dataset = self.datasets.get(&name);
            let entry = dataset.catalog().await?.entry;
            let live = entry.tables.iter().filter(|table| !table.retired);
            let mut definitions: Vec<u32> = live.map(|table| table.definition).collect();
            definitions.extend(entry.waiting);
            for definition in definitions {
                let sources = dataset.sources(definition).await?;
                unseen.extend(sources.into_iter().filter(|source| names.insert(source.clone())));
            }
        }
        Ok(names)
    }
}

impl Venue {
    /// What comes of the command, if this is a rehearsal and the command `changes` anything.
    pub(crate) async fn forecast(&self, changes: bool) -> Result<Option<Forecast>> {
        match &self.rehearsal {
            Some(rehearsal) if changes => Box::pin(rehearsal.forecast()).await.map(Some),
            _ => Ok(None),
        }
    }

    /// What to report of a command that had `effect` here.
    pub(crate) async fn report(&self, effect: Effect) -> Result<Effect> {
        if self.rehearsal.is_none() {
            return Ok(effect);
        }
        Ok(Effect { decision: None, forecast: self.forecast(effect.changes).await?, ..effect })
    }
}

impl Rehearsal {
    async fn forecast(&self) -> Result<Forecast> {
        let [old, new] = [&self.without, &self.with].map(|it| Datasets::new(it.lake()));
        // A fault without the command is no error: it may be just what the command is to mend.
        let anyway = Cast::play(self.casting, &old).await?.alerts;
        let ending = Cast::play(self.casting, &new).await?;
        if let Some(fault) = ending.fault {
            return Err(Error::Invalid(format!(
                "the services would be stuck, so the dry run cannot tell what would change: {fault}"
            )));
        }
        let both = self.with.fork();
        both.absorb(&self.without);
        let (old, new) = (old.get(&self.name), new.get(&self.name));
        Ok(Forecast {
            tables: forecast::tables(&old, &new, &Datasets::new(both.lake())).await?,
            alerts: ending.alerts.difference(&anyway).cloned().collect(),
            waits: forecast::waits(&new).await?,
        })
    }
}
