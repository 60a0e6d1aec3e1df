//! Looks through a file for the places where objects lie.

use memchr::memchr2;

use weir_dataset::ColumnType;

use super::scanner::Scanner;
use super::value;
use crate::Refusal;
use crate::locate::{Location, Places, TOP, holds_rows, is_paging};
use crate::request::Request;

/// How many of the objects at the top are looked at, and up to where. The first is read to its end.
pub(super) const TOP_OBJECTS: u64 = 20;
const TOP_BYTES: u64 = 1 << 20;
/// How many objects are looked into, in each array further down.
const INNER_OBJECTS: u64 = 100;

struct Survey {
    scanner: Scanner,
    places: Places,
    /// Whether an array under a usual name for the rows holds arrays.
    has_grid: bool,
    /// A usual name for the rows, at the top, that has a null.
    null: Option<String>,
}

/// Where the rows are, unless they are at the top. `is_lines` says that the file is JSON Lines.
pub(super) fn locate(
    request: &Request,
    scanner: Scanner,
    is_lines: bool,
) -> Result<Option<Location>, Refusal> {
    let mut survey = Survey { scanner, places: Places::new(false), has_grid: false, null: None };
    // What is broken is for the reading to report, as it knows how much that costs.
    survey.top(is_lines).ok();
    if let Some(null) = survey.null.take()
        && survey.places.all[TOP].keys.iter().all(|key| *key == null || is_paging(key))
        && let Some(place) = survey.places.enter(TOP, &null)
    {
        survey.places.all[place].is_list |= survey.places.all[place].objects == 0;
    }
    let location = survey.places.choose(request)?;
    if location.is_none() && request.source.format.is_none() && survey.is_frame(request) {
        let message = "the JSON is laid out by column or as a grid, and not as an object for each \
                       row; in pandas, write it with `orient=\"records\"`";
        return Err(Refusal::new("unsupported_format", message));
    }
    Ok(location)
}

impl Survey {
    fn top(&mut self, is_lines: bool) -> Result<(), Refusal> {
        let is_array = !is_lines && self.scanner.peek()? == Some(b'[');
        self.scanner.pass(usize::from(is_array));
        for count in 0..TOP_OBJECTS {
            let Some(next) = self.scanner.peek()? else { break };
            self.places.all[TOP].is_list |= is_array || is_lines || count > 0;
            if count > 0 && self.scanner.text.offset() > TOP_BYTES {
                break;
            }
            if is_lines
                && let Ok(end) = self.scanner.look(0, |bytes| memchr2(b'\n', b'\r', bytes))?
                && value::members(&self.scanner.text.rest()[..end]).is_err()
            {
                self.scanner.pass(end);
            } else if next == b'{' {
                self.places.all[TOP].objects += 1;
                self.object(TOP)?;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn object(&mut self, place: usize) -> Result<(), Refusal> {
        self.scanner.pass(1);
        while self.scanner.peek()? != Some(b'}') {
            let key = self.scanner.key()?;
            self.places.note_key(place, &key);
            let next = self.scanner.peek()?;
            if next == Some(b'n') && place == TOP && holds_rows(&key) {
                self.null = Some(key.clone());
            }
            let opener = next.filter(|byte| b"{[".contains(byte));
            // What DynamoDB's exports wrap each row in. Its lists are values of that row.
            let opener = opener.filter(|opener| *opener == b'[' || key != "Item");
            match (opener, opener.and_then(|_| self.places.enter(place, &key))) {
                (Some(b'{'), Some(inner)) => {
                    // Elasticsearch and GraphQL wrap each row once more.
                    let is_row = holds_rows(&key) || key == "_source" || key == "node";
                    self.places.all[inner].objects += u64::from(is_row);
                    self.object(inner)?;
                }
                (_, Some(inner)) => self.array(inner, holds_rows(&key))?,
                _ => self.scanner.skip_value(b'}')?,
            }
        }
        self.scanner.pass(1);
        Ok(())
    }

    fn array(&mut self, place: usize, is_usual: bool) -> Result<(), Refusal> {
        self.scanner.pass(1);
        for count in 0.. {
            let (next, list) = (self.scanner.peek()?, &mut self.places.all[place]);
            list.is_list |= next == Some(b'{') || next == Some(b']') && count == 0;
            list.objects += u64::from(next == Some(b'{'));
            self.has_grid |= is_usual && next == Some(b'[');
            match next {
                Some(b']') => break,
                Some(b'{') if count < INNER_OBJECTS => self.object(place)?,
                _ => self.scanner.skip_value(b']')?,
            }
        }
        self.scanner.pass(1);
        Ok(())
    }

    /// Whether the document is a whole table as pandas writes one by default, or by `index`,
    /// `split` or `list`. That would pass for one row.
    fn is_frame(&self, request: &Request) -> bool {
        let all = &self.places.all;
        let is_numbered = |place: usize| {
            let is_number = |key: &String| key.bytes().all(|byte| byte.is_ascii_digit());
            !all[place].keys.is_empty() && all[place].keys.iter().all(is_number)
        };
        let top = &all[TOP];
        let mut objects = top.children.values().filter(|inner| !all[**inner].keys.is_empty());
        let has_only_objects = top.keys.len() > 1 && objects.clone().count() == top.keys.len();
        let is_asked_for = request.wanted().any(|(_, column)| {
            column.path.is_some()
                || matches!(column.column_type, ColumnType::Json | ColumnType::Nested(_))
        });
        let is_split = self.has_grid && top.keys.contains("columns");
        let is_keyed = has_only_objects && (is_numbered(TOP) || objects.all(|at| is_numbered(*at)));
        let arrays =
            top.children.values().filter(|at| all[**at].keys.is_empty() && !all[**at].is_list);
        let is_listed = top.keys.len() > 1 && arrays.count() == top.keys.len();
        !top.is_list && !is_asked_for && (is_split || is_keyed || is_listed)
    }
}
