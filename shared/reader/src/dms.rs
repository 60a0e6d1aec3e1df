//! The files of AWS Database Migration Service, whose names say what they hold.

use chrono::NaiveDateTime;
use weir_dataset::{Feed, system};

use crate::Refusal;
use crate::request::{Heading, Request};

enum File {
    /// `LOAD00000001.csv`, which is older than any change.
    FullLoad,
    /// `20260301-120000123.csv`, which was written at this millisecond.
    Changes(i64),
}

fn file(request: &Request) -> Option<File> {
    let stem = request.origin.source.rsplit('/').next()?.split('.').next()?;
    if Feed::Dms.is_full_load(stem) {
        return Some(File::FullLoad);
    }
    let time = stem.get(stem.len().checked_sub("20260301-120000123".len())?..)?;
    let time = NaiveDateTime::parse_from_str(time, "%Y%m%d-%H%M%S%3f").ok()?;
    Some(File::Changes(time.and_utc().timestamp_millis()))
}

/// The values that the file's name gives to the columns that Weir adds.
pub(crate) fn fields(request: &Request) -> Vec<(String, String)> {
    let field = |name: &str, value: &dyn ToString| (name.to_owned(), value.to_string());
    match file(request) {
        Some(File::FullLoad) => vec![field(system::OP, &"I"), field(system::CHANGED_AT, &0)],
        Some(File::Changes(millis)) => vec![field(system::CHANGED_AT, &millis)],
        None => Vec::new(),
    }
}

/// Refuses a file whose place among the others is not known.
pub(crate) fn check(request: &Request) -> Result<(), Refusal> {
    let message = "its name is not one that DMS gives, such as LOAD00000001.csv or \
                   20260301-120000123.csv, so the time of its changes is not known; rename it";
    file(request).map(drop).ok_or_else(|| Refusal::new("file_name", message))
}

/// Whether `first` names the columns, as it does if the task says so.
pub(crate) fn is_header(request: &Request, first: &[impl AsRef<str>]) -> bool {
    let absent = request.absent(&request.headings(first));
    let has_key =
        !absent.into_iter().any(|column| column.required && !column.name.starts_with('_'));
    has_key || first.iter().filter(|cell| request.knows(cell.as_ref())).count() * 2 > first.len()
}

/// The headings of a file with no header, whose first row is `first`. The kind of change comes
/// first, which a full load has only if the task says so.
pub(crate) fn headings(request: &Request, first: &[impl AsRef<str>]) -> Vec<Heading> {
    let names = request.wanted().map(|(_, column)| column.name.as_str());
    let declared = names.filter(|name| ![system::OP, system::CHANGED_AT].contains(name));
    let declared = Vec::from_iter(declared);
    let has_op = !matches!(file(request), Some(File::FullLoad))
        || first.len() > declared.len() && first[0].as_ref() == "I";
    request.headings(&Vec::from_iter(has_op.then_some(system::OP).into_iter().chain(declared)))
}
