//! How a column writes what could be read two ways, and how its own cells give that away.

use std::ops::BitOrAssign;

use crate::Currencies;

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`
    Dot,
    /// `1.234,5`
    Comma,
}

impl DecimalMark {
    /// The mark itself.
    pub fn as_char(self) -> char {
        match self {
            Self::Dot => '.',
            Self::Comma => ',',
        }
    }
}

/// Which comes first in a date such as `03/04/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    /// The third of April.
    DayFirst,
    /// The fourth of March.
    MonthFirst,
}

/// What is known about how a column is written. The default knows nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Convention {
    /// The decimal mark. Once known, a value written with the other one fails.
    pub decimal: Option<DecimalMark>,
    /// The order of day and month. Once known, a date written in the other order fails.
    pub date_order: Option<DateOrder>,
    /// While the decimal mark is unknown, read `1.250` as 1.25. `1,250` stays ambiguous.
    pub presume_dot: bool,
    /// The currency that amounts may be written with.
    pub currencies: Currencies,
}

impl Convention {
    /// For numbers that a program wrote, such as a JSON number or a spreadsheet's numeric cell,
    /// whatever the dataset says about text.
    pub const DOT: Self = Self {
        decimal: Some(DecimalMark::Dot),
        date_order: None,
        presume_dot: false,
        currencies: Currencies::Any,
    };
}

/// What some cells show about their column's [`Convention`]. Add cells up with `|=`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Evidence {
    dot: bool,
    comma: bool,
    day_first: bool,
    month_first: bool,
}

impl Evidence {
    /// The decimal mark that the cells show, unless they show none or both.
    pub fn decimal(self) -> Option<DecimalMark> {
        match (self.dot, self.comma) {
            (true, false) => Some(DecimalMark::Dot),
            (false, true) => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    /// The date order that the cells show, unless they show none or both.
    pub fn date_order(self) -> Option<DateOrder> {
        match (self.day_first, self.month_first) {
            (true, false) => Some(DateOrder::DayFirst),
            (false, true) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// Fills the gaps in `declared` with what a whole column shows.
    ///
    /// `dot_is_usual` says that the file's format goes with decimal dots, as JSON and
    /// comma-separated text do. That counts only while no cell shows a decimal comma.
    pub fn settle(self, declared: Convention, dot_is_usual: bool) -> Convention {
        Convention {
            decimal: declared.decimal.or(self.decimal()),
            date_order: declared.date_order.or(self.date_order()),
            presume_dot: dot_is_usual && !self.comma,
            ..declared
        }
    }
}

impl From<DecimalMark> for Evidence {
    fn from(mark: DecimalMark) -> Self {
        let dot = mark == DecimalMark::Dot;
        Self { dot, comma: !dot, ..Self::default() }
    }
}

impl From<DateOrder> for Evidence {
    fn from(order: DateOrder) -> Self {
        let day_first = order == DateOrder::DayFirst;
        Self { day_first, month_first: !day_first, ..Self::default() }
    }
}

impl BitOrAssign for Evidence {
    fn bitor_assign(&mut self, other: Self) {
        self.dot |= other.dot;
        self.comma |= other.comma;
        self.day_first |= other.day_first;
        self.month_first |= other.month_first;
    }
}
