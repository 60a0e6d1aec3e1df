//! The key of a lake's keyed hashes. It is kept outside the lake.

use serde::{Deserialize, Serialize};

use crate::{Error, Lake, Result, keys};

const LEAST_CHARS: usize = 16;

/// Makes hashes that nobody can test a guess against without it.
#[derive(Clone)]
pub struct Secret {
    of_values: [u8; 32],
    of_erasures: [u8; 32],
}

/// Tells the secret that a lake uses from any other.
#[derive(Serialize, Deserialize)]
struct Check {
    check: String,
}

crate::records!(Check);

impl Secret {
    /// The environment variable that has it.
    pub const VARIABLE: &str = "WEIR_SECRET";

    /// The secret that `text` is, unless that is too short to be one.
    pub fn new(text: &str) -> Result<Self> {
        if text.chars().count() < LEAST_CHARS {
            return Err(Error::Invalid(format!(
                "{} has fewer than {LEAST_CHARS} characters; `openssl rand -hex 32` makes a good one",
                Self::VARIABLE
            )));
        }
        let [of_values, of_erasures] = ["weir personal values", "weir erased values"]
            .map(|purpose| blake3::derive_key(purpose, text.as_bytes()));
        Ok(Self { of_values, of_erasures })
    }

    /// What stands for `value` in a column with `personal: hash`.
    pub fn hash(&self, value: &str) -> String {
        hex(&self.of_values, value)
    }

    /// What an erasure keeps of `value`. No table has it, so it points at nobody's rows.
    pub fn erased(&self, value: &str) -> String {
        hex(&self.of_erasures, value)
    }
}

fn hex(key: &[u8; 32], value: &str) -> String {
    blake3::keyed_hash(key, value.as_bytes()).to_hex()[..32].to_owned()
}

impl Lake {
    /// The same lake, for a process that knows its secret.
    #[must_use]
    pub fn with_secret(self, secret: Option<Secret>) -> Self {
        Self { secret, ..self }
    }

    /// The lake's secret, which `purpose` needs. The first that is used stays the only one.
    pub async fn secret(&self, purpose: &str) -> Result<Secret> {
        let (secret, ours) = self.secret_to_check(purpose)?;
        let known = match self.store.read(&keys::secret()).await? {
            Some(known) => known,
            None => self.store.get_or_put(&keys::secret(), Check { check: ours.clone() }).await?,
        };
        known.require(&ours).map(|()| secret)
    }

    /// The same, for what only reads the lake.
    pub async fn secret_to_read(&self, purpose: &str) -> Result<Secret> {
        let (secret, ours) = self.secret_to_check(purpose)?;
        let known: Option<Check> = self.store.read(&keys::secret()).await?;
        known.map_or(Ok(()), |known| known.require(&ours)).map(|()| secret)
    }

    fn secret_to_check(&self, purpose: &str) -> Result<(Secret, String)> {
        let secret = self.secret.clone().ok_or_else(|| {
            Error::Invalid(format!(
                "{purpose} needs the lake's secret; set {} to it, or if the lake has none yet, to \
                 what `openssl rand -hex 32` prints, and keep that safe",
                Secret::VARIABLE
            ))
        })?;
        // No value is empty.
        let check = secret.erased("");
        Ok((secret, check))
    }
}

impl Check {
    fn require(&self, ours: &str) -> Result<()> {
        match self.check == ours {
            true => Ok(()),
            false => Err(Error::Invalid(format!(
                "{} is not the secret that this lake's hashes were made with; set it to that one",
                Secret::VARIABLE
            ))),
        }
    }
}
