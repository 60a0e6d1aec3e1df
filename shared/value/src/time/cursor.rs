//! A position in a text that is being read from left to right.

/// The text that is still to be read. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub(super) &'a str);

impl<'a> Cursor<'a> {
    pub(super) fn is_done(self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    pub(super) fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    pub(super) fn letters(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphabetic())
    }

    /// Skips spaces, and says whether there were any.
    pub(super) fn spaces(&mut self) -> bool {
        !self.take_while(char::is_whitespace).is_empty()
    }

    /// Skips the first of `options` that comes next, in any case, and says whether one did.
    pub(super) fn skip(&mut self, options: &[&str]) -> bool {
        let rest = options.iter().find_map(|option| {
            let (next, rest) = self.0.split_at_checked(option.len())?;
            next.eq_ignore_ascii_case(option).then_some(rest)
        });
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    /// Reads a number of exactly two digits.
    pub(super) fn two_digits(&mut self) -> Option<u32> {
        Some(self.digits()).filter(|digits| digits.len() == 2)?.parse().ok()
    }
}
