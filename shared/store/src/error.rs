//! Failures, sorted by what the caller does next.

use object_store::path::Path;

/// Any error, as the source of another.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of an operation on a lake.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a lake failed. Bad rows and unreadable files are outcomes, never errors.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store or the broker did not do what was asked. Trying again may help.
    #[error("{what}: {cause}")]
    Unavailable {
        /// What could not be done, and where.
        what: String,
        /// What the client reported.
        cause: BoxError,
    },
    /// An object that a record refers to is not there.
    #[error("{key} is missing from the lake; restore it from a copy")]
    Missing {
        /// The absent object.
        key: Path,
    },
    /// An object does not hold what Weir wrote.
    #[error("{key} is damaged ({cause}); restore it from a copy")]
    Damaged {
        /// The damaged object.
        key: Path,
        /// What is wrong with it.
        cause: BoxError,
    },
    /// A newer Weir wrote this record.
    #[error("{key} uses record format {found}, newer than {supported}; upgrade weir")]
    FormatTooNew {
        /// The record.
        key: Path,
        /// Its format.
        found: u32,
        /// The newest format that this build reads.
        supported: u32,
    },
    /// The dataset was stored by an earlier Weir, and has not been upgraded.
    #[error("{dataset} is stored in format 1; stop any older workers, and run `weir upgrade`")]
    NeedsUpgrade {
        /// The dataset.
        dataset: String,
    },
    /// The request cannot be met as it stands. The message says what to change.
    #[error("{0}")]
    Invalid(String),
    /// Weir broke a promise of its own.
    #[error("internal error: {0}; please report this")]
    Internal(BoxError),
}

impl Error {
    /// An outage of the store or the broker.
    pub fn unavailable(what: impl Into<String>, cause: impl Into<BoxError>) -> Self {
        Self::Unavailable { what: what.into(), cause: cause.into() }
    }

    /// An object that cannot be decoded.
    pub fn damaged(key: &Path, cause: impl Into<BoxError>) -> Self {
        Self::Damaged { key: key.clone(), cause: cause.into() }
    }

    /// A failure that no input should be able to cause.
    pub fn internal(cause: impl Into<BoxError>) -> Self {
        Self::Internal(cause.into())
    }

    /// Whether this is an outage, to be waited out.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. })
    }
}

/// A store's message is cut to this length.
const MESSAGE_CHARS: usize = 500;

const MORE_GRANTS: &str = "give this identity the grants that `weir policy` prints for such work";

/// The clouds' codes for the usual mistakes in setting up, each with the way out.
const ADVICE: [(&str, &str); 9] = [
    ("NoSuchBucket", "create the bucket, or check --lake and AWS_ENDPOINT_URL"),
    ("InvalidAccessKeyId", "check AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL"),
    ("SignatureDoesNotMatch", "check AWS_SECRET_ACCESS_KEY"),
    ("ExpiredToken", "renew AWS_SESSION_TOKEN"),
    ("AccessDenied", MORE_GRANTS),
    ("AuthenticationRequired", "check GOOGLE_APPLICATION_CREDENTIALS"),
    ("ContainerNotFound", "create the container, or check --lake and the storage account"),
    ("AuthenticationFailed", "check the storage account and its key or token"),
    ("AuthorizationPermissionMismatch", MORE_GRANTS),
];

/// What the store's client reported, for people.
///
/// Of a reply from a cloud only the code and the message are kept, since the rest can echo a
/// session token.
pub(crate) fn explained(error: &object_store::Error) -> String {
    let text = error.to_string();
    if let Some(code) = element(&text, "Code") {
        let message = ["Message", "Details"].iter().filter_map(|tag| element(&text, tag));
        let message = message.collect::<Vec<_>>().join(". ");
        let mut said = format!("the store answered {code}");
        said.extend((!message.is_empty()).then(|| format!(" ({message})")));
        let advice = ADVICE.iter().find(|(known, _)| *known == code);
        said.extend(advice.map(|(_, advice)| format!("; {advice}")));
        return said;
    }
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    match causes.last().map(ToString::to_string) {
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}

/// The first line of the element `tag` in some XML.
/// Azure's later ones name the request and the time.
fn element(xml: &str, tag: &str) -> Option<String> {
    let (text, _) = xml.split_once(&format!("<{tag}>"))?.1.split_once('<')?;
    let text = quick_xml::escape::unescape(text).unwrap_or(text.into());
    Some(text.lines().next()?.trim_end_matches('.').chars().take(MESSAGE_CHARS).collect())
}
