//! Whether notifications tell of a dataset's files, so that its landing need seldom be listed.

/// Notifications are taken to work once they have told of this many files in a row.
const PROOF: u32 = 3;
/// Landing is then listed in one sweep of this many.
const LIST_EVERY: u32 = 20;

#[derive(Debug, Default)]
pub(crate) struct Hints {
    /// How many files were taken on a hint since a listing last found one.
    hinted: u32,
    /// How many sweeps have not listed.
    skipped: u32,
}

impl Hints {
    /// Notes that a file came, and whether a notification told of it.
    pub(crate) fn note(&mut self, was_hinted: bool) {
        self.hinted = if was_hinted { self.hinted.saturating_add(1) } else { 0 };
    }

    /// Whether this sweep must list.
    pub(crate) fn must_list(&mut self) -> bool {
        self.skipped = if self.hinted < PROOF { 0 } else { (self.skipped + 1) % LIST_EVERY };
        self.skipped == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listings_are_rare_until_one_finds_a_file_that_nobody_told_of() {
        let mut hints = Hints::default();
        let listings = |hints: &mut Hints| (0..40).filter(|_| hints.must_list()).count();
        assert_eq!(listings(&mut hints), 40);
        (0..PROOF).for_each(|_| hints.note(true));
        assert_eq!(listings(&mut hints), 2);
        hints.note(false);
        assert_eq!(listings(&mut hints), 40);
    }
}
