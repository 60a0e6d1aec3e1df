//! Chooses the sheets of a workbook that hold the rows.

use std::collections::HashSet;

use calamine::{Dimensions, SheetVisible};
use glob::Pattern;
use weir_dataset::header_key;

use super::book::Book;
use super::header::{self, Header};
use super::look::Looks;
use super::rows;
use crate::Refusal;
use crate::header::SAMPLE_ROWS;
use crate::request::Request;

/// How many sheets a message names.
const LISTED_SHEETS: usize = 20;

/// A sheet, and where its rows start.
pub(super) struct Table {
    pub(super) name: String,
    pub(super) header: Header,
    pub(super) merges: Vec<Dimensions>,
}

/// The sheets to read, of which there is one at least, and the names of the other visible ones.
pub(super) fn choose(
    request: &Request,
    book: &mut Book,
) -> Result<(Vec<Table>, Vec<String>), Refusal> {
    let sheets = book.sheets();
    let fold = |name: &str| name.trim().to_lowercase();
    let is_visible = |sheet: &&calamine::Sheet| sheet.visible == SheetVisible::Visible;
    let visible = sheets.iter().filter(is_visible).map(|sheet| sheet.name.as_str());
    let wanted = request.source.sheet.as_deref();
    let names: Vec<_> = match wanted.map(fold) {
        None => visible.clone().take(1).collect(),
        Some(wanted) => match sheets.iter().find(|sheet| fold(&sheet.name) == wanted) {
            Some(sheet) => vec![&sheet.name],
            None => {
                let pattern = Pattern::new(&wanted);
                let fits = |name: &&str| pattern.as_ref().is_ok_and(|it| it.matches(&fold(name)));
                visible.clone().filter(fits).collect()
            }
        },
    };
    if names.is_empty() {
        let what = wanted.map_or_else(|| "visible sheet".into(), |name| format!("sheet {name:?}"));
        let names: Vec<_> = sheets.iter().take(LISTED_SHEETS).map(|sheet| &sheet.name).collect();
        let message = format!("the workbook has no {what}; set `source.sheet` to one of {names:?}");
        return Err(Refusal::new("no_sheet", message));
    }

    let tables = names.into_iter().map(|name| Table::find(request, book, name));
    let tables = with_the_columns(request, tables.collect::<Result<_, _>>()?);
    tables.iter().try_for_each(|table| table.check(request))?;
    let is_read = |name: &&str| tables.iter().any(|table| table.name == *name);
    let others: Vec<_> = visible.filter(|name| !is_read(name)).map(str::to_owned).collect();
    if wanted.is_none() {
        check_alone(request, book, &tables[0], &others)?;
    }
    Ok((tables, others))
}

/// Leaves out the sheets that name no more than half as many of the columns as the best one does.
fn with_the_columns(request: &Request, mut tables: Vec<Table>) -> Vec<Table> {
    let columns: Vec<_> = tables.iter().map(|table| table.columns(request)).collect();
    let shared = |one: &HashSet<_>, other| one.intersection(other).count();
    // With no columns to go by, the best header is the one that the sheets have most of.
    let weight = |one: &&HashSet<_>| match request.columns.is_empty() {
        true => columns.iter().map(|other| shared(one, other)).sum(),
        false => one.len(),
    };
    let Some(best) = columns.iter().rev().max_by_key(weight).filter(|best| !best.is_empty()) else {
        tables.truncate(1);
        return tables;
    };
    let mut named = columns.iter().map(|own| match request.columns.is_empty() {
        true => shared(best, own),
        false => own.len(),
    });
    tables.retain(|_| named.next().is_some_and(|named| named * 2 > best.len()));
    tables
}

/// Refuses a workbook in which the table of the `first` sheet seems to go on in one of the
/// `others`, or to be there instead.
fn check_alone(
    request: &Request,
    book: &mut Book,
    first: &Table,
    others: &[String],
) -> Result<(), Refusal> {
    let columns = first.columns(request);
    if columns.is_empty() {
        return Ok(());
    }
    for name in others {
        let other = match Table::find(request, book, name) {
            Err(refusal) if refusal.code == "columns" => continue,
            other => other?,
        };
        let theirs = other.columns(request);
        // With no columns to go by, a page of notes would be drafted as a table of one.
        if request.columns.is_empty()
            && columns.len() == 1
            && theirs.len() > 1
            && other.header.has_data
        {
            let message = format!(
                "the first sheet, {:?}, has a single column, and {name:?} has a table; \
                 choose one with `--sheet`",
                first.name
            );
            return Err(Refusal::new("several_sheets", message));
        }
        let shared = theirs.intersection(&columns).count();
        if first.header.rows > 0 && other.header.has_data && shared * 4 >= columns.len() * 3 {
            let first = &first.name;
            let message = format!(
                "the sheets {first:?} and {name:?} have the same header; set `source.sheet` to \
                 \"*\" to read every such sheet, or to {first:?} to read just that one \
                 (`--sheet` sets it in a draft)"
            );
            return Err(Refusal::new("several_sheets", message));
        }
    }
    Ok(())
}

impl Table {
    fn find(request: &Request, book: &mut Book, name: &str) -> Result<Self, Refusal> {
        let title_rows = request.source.title_rows.unwrap_or(0) as u64;
        let mut sample = Vec::new();
        rows::read(request, book, name, &Looks::default(), |row| {
            sample.extend((row.number > title_rows).then_some(row));
            Ok(sample.len() < SAMPLE_ROWS)
        })?;
        let merges = book.merges(name)?;
        Ok(Self { name: name.to_owned(), header: header::find(request, &sample, &merges), merges })
    }

    /// The declared columns that its header names, or with none declared, all its names.
    fn columns(&self, request: &Request) -> HashSet<String> {
        let Header { headings, is_named, has_data, rows, .. } = &self.header;
        if *rows == 0 && !has_data {
            return HashSet::new();
        }
        if request.columns.is_empty() {
            let named = headings.iter().zip(is_named).filter(|(_, is_named)| **is_named);
            return named.map(|(heading, _)| header_key(&heading.name)).collect();
        }
        let absent: HashSet<_> = request.absent(headings).into_iter().map(|it| &it.name).collect();
        let wanted = request.wanted().map(|(_, column)| &column.name);
        wanted.filter(|name| !absent.contains(name)).cloned().collect()
    }

    fn check(&self, request: &Request) -> Result<(), Refusal> {
        let mut headings = self.header.headings.clone();
        // A header that names nothing is not made good by the sheet's own name.
        if !self.columns(request).is_empty() {
            headings.extend(request.headings(&[super::SHEET_FIELD]));
        }
        request.check(&headings).map_err(|Refusal { code, message }| {
            let name = &self.name;
            let message = match code.as_str() {
                "no_header" => format!(
                    "the sheet {name:?} has no header that names any of the dataset's columns; \
                     add `aliases`, or set `source.sheet` or `source.header: false`"
                ),
                _ => format!("in the sheet {name:?}, {message}"),
            };
            Refusal { code, message }
        })
    }
}
