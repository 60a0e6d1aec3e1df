//! `weir dead-letters`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use crate::{
    context::Globals,
    exit::Exit,
    output::{count, report, table},
};

#[derive(Subcommand)]
pub(crate) enum DeadLetters {
    /// List the messages that services gave up on
    List,
    /// Send them again, once the cause is mended
    Retry {
        /// The ones to send [default: all]
        #[arg(value_name = "ID")]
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
        let letters = bus.dead_letters().await?;
        let Self::Retry { ids } = self else {
            let listed: Vec<_> = letters.iter().map(|letter| json!({"id": letter.id, "service": letter.service, "subject": letter.subject, "error": letter.error})).collect();
            return report(globals, &listed, |_| {
                let lines = letters.iter().map(|letter| {
                    vec![
                        letter.id.to_string(),
                        letter.service.clone(),
                        letter.subject.clone(),
                        letter.error.clone(),
                    ]
                });
                if letters.is_empty() {
                    "There are no dead letters.".into()
                } else {
                    table(&[">id", "service", "subject", "error"], lines)
                }
            });
        };
        let mut sent = Vec::new();
        for letter in letters.iter().filter(|letter| ids.is_empty() || ids.contains(&letter.id)) {
            sent.extend(bus.put_back(letter.id).await?.then_some(letter.id));
        }
        report(globals, &sent, |sent| {
            format!("Sent {} again.", count(sent.len() as u64, "message"))
        })
    }
}
