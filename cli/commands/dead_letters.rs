//! `weir dead-letters`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use weir_bus::DeadLetter;

use crate::{
    context::Globals,
    exit::Exit,
    output::{count, report, table},
};

#[derive(Subcommand)]
pub(crate) enum DeadLetters {
    /// List the messages that services gave up on
    List,
    /// Send them again, once the cause is fixed
    Retry {
        /// The ones to send [default: all]
        #[arg(value_name = "ID")]
        ids: Vec<u64>,
    },
    /// Remove those that will never succeed. No work depends on them
    Discard {
        /// The ones to remove
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
    },
}

impl DeadLetters {
    pub(crate) async fn run(self, globals: &Globals) -> Result<()> {
        if globals.broker().is_none() {
            return Err(Exit::Mistake
                .because("dead letters are kept on NATS; give --nats URL or WEIR_NATS"));
        }
        let bus = globals.bus().await?;
        let mut done = Vec::new();
        let (verb, end) = match self {
            Self::List => return list(globals, &bus.dead_letters().await?),
            Self::Retry { ids } => {
                let all = bus.dead_letters().await?.into_iter().map(|letter| letter.id);
                for id in all.filter(|id| ids.is_empty() || ids.contains(id)) {
                    done.extend(bus.put_back(id).await?.then_some(id));
                }
                ("Sent", " again")
            }
            Self::Discard { ids } => {
                for id in ids {
                    done.extend(bus.discard(id).await?.then_some(id));
                }
                ("Discarded", "")
            }
        };
        report(globals, &done, |done| {
            format!("{verb} {}{end}.", count(done.len() as u64, "message"))
        })
    }
}

fn list(globals: &Globals, letters: &[DeadLetter]) -> Result<()> {
    let as_json = |DeadLetter { id, service, subject, error, .. }: &DeadLetter| json!({"id": id, "service": service, "subject": subject, "error": error});
    let line = |DeadLetter { id, service, subject, error, .. }: &DeadLetter| {
        vec![id.to_string(), service.clone(), subject.clone(), error.clone()]
    };
    report(globals, &letters.iter().map(as_json).collect::<Vec<_>>(), |_| match letters {
        [] => "There are no dead letters.".into(),
        _ => table(&[">id", "service", "subject", "error"], letters.iter().map(line)),
    })
}
