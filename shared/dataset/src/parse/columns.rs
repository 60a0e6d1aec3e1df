//! The `columns` section.

use std::collections::HashMap;
use std::ops::Range;

use datafusion::common::ScalarValue;
use weir_value::{ColumnType, Convention, Currencies, Parser, UnknownType};

use super::value::{Section, Value};
use crate::problem::did_you_mean;
use crate::sql::Scope;
use crate::{
    Column, Format, Limits, Literal, Pattern, Personal, Reference, Source, header_key, literal,
    system,
};

/// A column as far as it can be read before the others are known.
struct Draft<'a> {
    name: &'a str,
    /// `None` when its type is wrong. Its name still counts, so that one mistake is reported once.
    column: Option<Column>,
    expr: Option<Value<'a>>,
}

/// The columns, and the scope in which the rest of the file refers to them.
pub(super) fn columns<'a>(
    value: Option<Value<'a>>,
    source: &Source,
    limits: &Limits,
) -> (Vec<Column>, Scope<'a>) {
    let items = value.and_then(|value| non_empty(value, "a dataset needs at least one column"));
    let mut reader = ColumnReader {
        headers: HashMap::new(),
        parser: Parser {
            convention: Convention { date_order: source.date_order, ..Convention::DOT },
            timezone: source.timezone,
            ..Parser::default()
        },
    };
    let drafts: Vec<_> = items
        .unwrap_or_default()
        .into_iter()
        .filter_map(|item| item.section(|section| reader.column(section))?)
        .collect();
    let mut scope = Scope {
        columns: drafts
            .iter()
            .map(|draft| (draft.name, draft.column.as_ref().map(|column| column.column_type)))
            .collect(),
        timezone: source.timezone,
        json_depth: limits.json_depth,
    };
    scope.columns.push((system::SOURCE, Some(ColumnType::String)));
    let columns = (0..drafts.len()).filter_map(|at| finish(&drafts[at], &drafts[at + 1..], &scope));
    let columns: Vec<_> = columns.collect();
    // Only an `expr` reads it: it is no key or partition.
    scope.columns.pop();
    value.inspect(|value| check_positions(*value, &columns, source));
    (columns, scope)
}

fn check_positions(value: Value, columns: &[Column], source: &Source) {
    let has_some = columns.iter().any(|column| column.position.is_some());
    if has_some && source.format.is_some_and(|format| format != Format::FixedWidth) {
        value.report("a `position` is for the format fixed_width; remove it, or `source.format`");
    } else if has_some || source.format == Some(Format::FixedWidth) {
        for column in columns.iter().filter(|column| column.in_file() && column.position.is_none())
        {
            value.report(format!(
                "{} needs a `position` in fixed-width text, such as 1-8",
                column.name
            ));
        }
    }
}

/// Compiles a column's `expr`. Columns are computed from the top down, which rules out cycles.
fn finish(draft: &Draft, below: &[Draft], scope: &Scope) -> Option<Column> {
    let mut column = draft.column.clone()?;
    let Some(value) = draft.expr else { return Some(column) };
    let expr = value.read(|sql| scope.compile(sql, column.column_type))??;
    for later in below.iter().filter(|later| later.expr.is_some()) {
        if expr.columns().iter().any(|name| name == later.name) {
            value.report(format!(
                "{} is computed further down; move it above {}",
                later.name, column.name
            ));
        }
    }
    column.expr = Some(expr);
    let says_how_to_read = !column.aliases.is_empty()
        || column.path.is_some()
        || column.format.is_some()
        || column.epoch.is_some();
    if says_how_to_read && !column.in_file() {
        value.report(format!(
            "it does not use the file's value of {}; use it, or remove the column's `aliases`, \
             `path`, `format` and `epoch`",
            column.name
        ));
    }
    Some(column)
}

struct ColumnReader<'a> {
    /// The column that each header would fill.
    headers: HashMap<String, &'a str>,
    /// Reads `allowed`, `min` and `max`.
    parser: Parser,
}

impl<'a> ColumnReader<'a> {
    fn column(&mut self, section: &mut Section<'a>) -> Option<Draft<'a>> {
        let name = section.need("name").and_then(|value| self.name(value));
        let column_type = section.need("type").and_then(|value| value.read(column_type));
        let required = section.get("required").and_then(Value::keyword).unwrap_or(false);

        let mut only_for = |field, kinds: &str, suits: fn(ColumnType) -> bool| {
            let value = section.get(field)?;
            value.check(match column_type {
                Some(other) if !suits(other) => {
                    Err(format!("it applies to {kinds}, not to {other}; remove it, or use a rule"))
                }
                _ => Ok(value),
            })
        };
        let ordered = |t: ColumnType| t.is_number() || t.is_temporal();
        let has_times = |t: ColumnType| t.leaves().into_iter().any(ColumnType::is_temporal);
        let allowed = only_for("allowed", "single values", |t| {
            !matches!(t, ColumnType::Json | ColumnType::Binary | ColumnType::Nested(_))
        });
        let min = only_for("min", "numbers, dates and timestamps", ordered);
        let max = only_for("max", "numbers, dates and timestamps", ordered);
        let pattern = only_for("pattern", "strings", |t| t == ColumnType::String);
        let references = only_for("references", "exact, single values", Reference::suits);
        let format = only_for("format", "dates and timestamps", has_times);
        let epoch = only_for("epoch", "dates and timestamps", has_times);
        let currency =
            only_for("currency", "numbers", |t| t.leaves().iter().any(|it| it.is_number()));
        let encoding = only_for("encoding", "binary", |t| t.leaves().contains(&ColumnType::Binary));

        let literal = |value: Value| {
            let column_type = column_type?;
            value.read(|text| self.literal(text, column_type))
        };
        let allowed = allowed
            .and_then(|value| non_empty(value, "no value would be allowed; list at least one"))
            .map(|items| items.into_iter().filter_map(literal).collect());
        let (least, greatest) = (min.and_then(literal), max.and_then(literal));
        if let (Some(value), Some(least), Some(greatest)) = (min, &least, &greatest)
            && least.value > greatest.value
        {
            value.report(format!("{least} is above the `max` of {greatest}; swap them"));
        }
        if let (Some(_), Some(epoch)) = (format, epoch) {
            epoch.report("the column also has a `format`; keep only one");
        }
        let pattern = pattern.and_then(|value| value.read(regex));
        let format = format.and_then(|value| value.read(str::parse));
        let epoch = epoch.and_then(Value::keyword);

        let currency = currency.and_then(|value| value.read(currencies));
        let encoding = encoding.and_then(Value::keyword);
        let position = section.get("position").and_then(|value| value.read(position));
        let nulls = super::source::nulls(section);
        let aliases = section.items("aliases");
        let aliases = aliases.into_iter().filter_map(|value| self.alias(value, name?)).collect();
        let renamed_from = section.get("renamed_from").and_then(|value| self.alias(value, name?));
        let path = section.get("path").and_then(|value| value.read(path));
        let expr = section.get("expr");
        let personal = section.get("personal").and_then(|value| {
            value.check(match (value.keyword()?, column_type?) {
                (Personal::Hash, other) if other != ColumnType::String => {
                    Err(format!("a hash is a string, not {other}; give the column that type"))
                }
                (personal, _) => Ok(personal),
            })
        });
        let description = section.get("description").and_then(Value::string);

        let name = name?;
        let column = column_type.map(|column_type| Column {
            name: name.to_owned(),
            column_type,
            required,
            allowed,
            min: least,
            max: greatest,
            pattern,
            references: references.and_then(|value| value.read(Reference::parse)),
            format,
            epoch,
            currency,
            encoding,
            position,
            nulls,
            aliases,
            renamed_from,
            path,
            expr: None,
            personal: personal.unwrap_or_default(),
            description,
        });
        Some(Draft { name, column, expr })
    }

    fn name(&mut self, value: Value<'a>) -> Option<&'a str> {
        let name = value.text()?;
        let key = header_key(name);
        let is_unsafe = |c: char| c.is_whitespace() || c.is_control() || ",;{}()=".contains(c);
        if name.is_empty() || name.contains(is_unsafe) {
            value.report(format!(
                "{name:?} is not a column name, which has no spaces and none of ,;{{}}()=; \
                 choose a plain name, and put the file's own in `aliases`"
            ));
        } else if system::ALL.contains(&key.as_str()) {
            value.report(format!(
                "{name:?} is a column that Weir adds; choose another name, and put the file's own \
                 in `aliases`"
            ));
        } else if let Some(other) = self.headers.insert(key, name) {
            value.report(clash(name, other));
        }
        Some(name)
    }

    fn alias(&mut self, value: Value<'a>, column: &'a str) -> Option<String> {
        value.read(|alias| match *self.headers.entry(header_key(alias)).or_insert(column) {
            other if other != column => Err(clash(alias, other)),
            _ => Ok(alias.to_owned()),
        })
    }

    fn literal(&self, text: &str, column_type: ColumnType) -> Result<Literal, String> {
        if column_type.is_number() && text.contains(',') {
            return Err(format!("{text:?} holds a comma; write numbers here like 1234.5"));
        }
        match literal::scalar(&self.parser, column_type, text) {
            Ok(ScalarValue::Float64(Some(float))) if float.is_nan() => {
                Err("NaN cannot be compared with anything; use a rule with isnan()".into())
            }
            Ok(value) => Ok(Literal { text: text.to_owned(), value }),
            Err(failure) => {
                // The advice that follows the cause is about cells in files.
                let message = failure.to_string();
                let cause = message.split(';').next().unwrap_or_default();
                let example = if column_type.is_temporal() { ", like 2026-03-31" } else { "" };
                Err(format!("{text:?} {cause}; write a value of type {column_type}{example}"))
            }
        }
    }
}

fn clash(name: &str, other: &str) -> String {
    format!("{name:?} matches the same headers as the column {other:?}; rename or remove one")
}

fn non_empty<'a>(value: Value<'a>, otherwise: &str) -> Option<Vec<Value<'a>>> {
    let items = value.list()?;
    value.check(if items.is_empty() { Err(otherwise) } else { Ok(items) })
}

fn column_type(text: &str) -> Result<ColumnType, String> {
    text.parse().map_err(|error| {
        let UnknownType::Name(name) = &error else {
            return format!("{text:?} is not a type; {error}");
        };
        let lowercase = name.to_lowercase();
        let meant = match lowercase.split(['(', '<']).next().unwrap_or_default() {
            "int" | "integer" | "bigint" | "long" => "int64",
            "text" | "varchar" | "char" => "string",
            "double" | "real" => "float64",
            "number" | "numeric" | "money" => "decimal",
            "datetime" => "timestamp",
            "bytes" | "bytea" | "blob" => "binary",
            "list" | "array" => "array<T>",
            other => other,
        };
        format!("{name:?} is not a type{}; {error}", did_you_mean(meant, ColumnType::NAMES))
    })
}

fn currencies(text: &str) -> Result<Currencies, String> {
    match text.parse() {
        Ok(currency) => Ok(Currencies::Only(currency)),
        Err(_) if text == "any" => Ok(Currencies::Any),
        Err(error) => Err(format!("{text:?} is not a currency; {error}, or `any`")),
    }
}

/// Reads `5-12` as the characters `4..12`.
fn position(text: &str) -> Result<Range<usize>, String> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = || {
        let end = if last.trim().is_empty() { usize::MAX } else { last.trim().parse().ok()? };
        Some(first.trim().parse::<usize>().ok()?.checked_sub(1)?..end)
    };
    range().filter(|range| !range.is_empty()).ok_or_else(|| {
        format!("{text:?} is not a position; write the first and last character, from 1, like 5-12")
    })
}

fn regex(text: &str) -> Result<Pattern, String> {
    Pattern::new(text).map_err(|error| {
        // The lines before the last draw the pattern with a caret under it.
        let message = error.to_string();
        let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("{text:?} is not a regular expression: {cause}")
    })
}

/// Splits `$.items[0]["unit.price"]` into `items`, `0` and `unit.price`.
pub(super) fn path(text: &str) -> Result<Vec<String>, String> {
    let steps = || {
        let mut rest = text.strip_prefix("$.").unwrap_or(text);
        rest = rest.strip_prefix('$').filter(|rest| rest.starts_with('[')).unwrap_or(rest);
        let mut steps = Vec::new();
        loop {
            let (step, after) = if let Some(quoted) = rest.strip_prefix("[\"") {
                quoted.split_once("\"]")?
            } else if let Some(index) = rest.strip_prefix('[') {
                index.split_once(']').filter(|(index, _)| index.parse::<usize>().is_ok())?
            } else {
                rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()))
            };
            steps.push(Some(step.to_owned()).filter(|step| !step.is_empty())?);
            rest = match after.chars().next() {
                None => return Some(steps),
                Some('.') => &after[1..],
                Some('[') => after,
                Some(_) => return None,
            };
        }
    };
    steps().ok_or_else(|| {
        format!("{text:?} is not a path; write it like customer.city, items[0].sku or a[\"b.c\"]")
    })
}
