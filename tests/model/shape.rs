//! The kind of dataset that a steward works on.

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use super::oracle::Mode;

/// How a producer sends a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sending {
    Alone,
    WithManifest,
    WithMarker,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) mode: Mode,
    pub(crate) has_key: bool,
    pub(crate) sending: Sending,
    /// Whether new bytes under an old name take the place of the old ones.
    pub(crate) replaces: bool,
    pub(crate) needs_approval: bool,
    pub(crate) has_breaker: bool,
    /// Whether landed files are removed. Their names are then never used again.
    pub(crate) clears_landing: bool,
    /// Whether names are used again, rows purged, and tables begun, promoted and rebuilt.
    pub(crate) is_eventful: bool,
}

impl Shape {
    pub(crate) fn plain(mode: Mode) -> Self {
        Self {
            mode,
            has_key: true,
            sending: Sending::Alone,
            replaces: false,
            needs_approval: false,
            has_breaker: false,
            clears_landing: false,
            is_eventful: false,
        }
    }

    pub(crate) fn draw(random: &mut StdRng) -> Self {
        use Sending::{Alone, WithManifest, WithMarker};
        let mode =
            *[Mode::Append, Mode::Append, Mode::Upsert, Mode::Snapshot].choose(random).unwrap();
        let sending =
            *[Alone, Alone, Alone, Alone, WithManifest, WithMarker].choose(random).unwrap();
        Self {
            mode,
            has_key: mode != Mode::Append || random.random_bool(0.6),
            sending,
            replaces: sending == Alone && random.random_bool(0.35),
            needs_approval: random.random_bool(0.2),
            has_breaker: random.random_bool(0.2),
            clears_landing: random.random_bool(0.2),
            is_eventful: true,
        }
    }

    /// Its lines in a dataset file.
    pub(crate) fn settings(self) -> String {
        let mode = match self.mode {
            Mode::Append => "append",
            Mode::Upsert => "upsert, order_by: seq, delete_when: gone",
            Mode::Snapshot => "snapshot",
        };
        let same_name = if self.replaces { ", same_name: replace" } else { "" };
        let lines = [
            (self.has_key, "key: [id]\n"),
            (self.sending == Sending::WithManifest, "source: {manifest: true}\n"),
            (self.sending == Sending::WithMarker, "source: {wait_for_marker: true}\n"),
            (self.needs_approval, "approval: manual\n"),
            (self.has_breaker, "breaker: {same_error: 1}\n"),
            (!self.has_breaker, "breaker: {same_error: 1000000}\n"),
        ];
        let lines: String =
            lines.iter().filter(|(is_on, _)| *is_on).map(|(_, line)| *line).collect();
        format!("write: {{mode: {mode}{same_name}}}\n{lines}")
    }
}
