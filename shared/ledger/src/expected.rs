//! What a dataset expects, against what has come.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use weir_commit::DeltaVersion;
use weir_journal::TableEntry;
use weir_store::Result;

use crate::Dataset;

/// Something that should have come by now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Late {
    /// See [`weir_dataset::Expectation::subject`].
    pub subject: String,
    /// The value of the column, or the name of the folder. It is empty for the whole dataset.
    pub value: String,
    /// When it last came, if it has.
    pub came_at: Option<DateTime<Utc>>,
}

impl Dataset {
    /// What is late in `version` of `table`, each with the time by which it was due.
    pub async fn late(
        &self,
        table: TableEntry,
        version: &DeltaVersion,
    ) -> Result<Vec<(Late, DateTime<Utc>)>> {
        let (definition, now) = (self.journal.definition(table.definition).await?, self.lake.now());
        let applied_at = self.journal.revision(table.definition).await?.act.at;
        let mut found: Vec<(Late, _)> = Vec::new();
        for expectation in &definition.expect {
            let subject = expectation.subject();
            let came = version.commit.note.last_came.get(&subject);
            let values = match (&expectation.column, expectation.folder) {
                (None, None) => vec![String::new()],
                _ if expectation.values.is_empty() => {
                    came.iter().flat_map(|it| it.keys()).cloned().collect()
                }
                _ => expectation.values.clone(),
            };
            let within = expectation.within.and_then(|it| TimeDelta::from_std(it).ok());
            let deadline = expectation.by.as_ref().map(|calendar| calendar.last(now));
            for value in values {
                let came_at = came.and_then(|it| it.get(&value)).copied();
                let due = match deadline {
                    None => {
                        within.and_then(|it| came_at.unwrap_or(applied_at).checked_add_signed(it))
                    }
                    Some(deadline) => deadline.and_then(|it| {
                        let opens_at = within
                            .map_or(Some(it.opens_at), |span| it.at.checked_sub_signed(span))?;
                        came_at.map_or(applied_at < it.at, |at| at < opens_at).then_some(it.at)
                    }),
                };
                let late = Late { subject: subject.clone(), value, came_at };
                let is_new = found.iter().all(|(known, _)| *known != late);
                found.extend(due.filter(|due| *due <= now && is_new).map(|due| (late, due)));
            }
        }
        Ok(found)
    }

    /// The declared columns that files have stopped bringing, and whose absence nobody has approved.
    pub async fn stopped_columns(
        &self,
        table: TableEntry,
        version: &DeltaVersion,
    ) -> Result<Vec<String>> {
        let definition = self.journal.definition(table.definition).await?;
        let absences = version.commit.note.absences.iter().flat_map(|it| &it.columns);
        let stopped = absences.filter(|(column, absence)| {
            absence.since.is_some() && !absence.approved && definition.column(column).is_some()
        });
        Ok(stopped.map(|(column, _)| column.clone()).collect())
    }
}
