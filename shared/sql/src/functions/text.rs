//! Hashes, and the part of a text that a pattern matches.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, StringArray},
    datatypes::{
        DataType::{Binary, Int64, Utf8},
        Int64Type,
    },
};
use datafusion::common::{Result, exec_datafusion_err};
use md5::Md5;
use regex::Regex;
use sha2::{Digest, Sha256};

use super::{Function, takes};
use crate::function::cast;

pub(super) fn functions() -> [Function; 3] {
    [
        // DataFusion's own gives bytes, where DuckDB, Spark and Snowflake give text.
        Function {
            usage: "sha256(text)",
            gives: "its SHA-256, in hexadecimal. It also takes binary",
            signature: takes(&[&[Utf8], &[Binary]]),
            returns: Utf8,
            run: hash::<Sha256>,
        },
        Function {
            usage: "md5(text)",
            gives: "its MD5, in hexadecimal. It also takes binary",
            signature: takes(&[&[Utf8], &[Binary]]),
            returns: Utf8,
            run: hash::<Md5>,
        },
        Function {
            usage: "regexp_extract(text, pattern[, group])",
            gives: "the first match, or that group of it; the empty text if there is none",
            signature: takes(&[&[Utf8, Utf8], &[Utf8, Utf8, Int64]]),
            returns: Utf8,
            run: extract,
        },
    ]
}

fn hash<D: Digest>(args: &[ArrayRef]) -> Result<ArrayRef> {
    let values = cast(&args[0], &Binary)?;
    let hashes = values.as_binary::<i32>().iter().map(|it| Some(hex::encode(D::digest(it?))));
    Ok(Arc::new(StringArray::from_iter(hashes)))
}

fn extract(args: &[ArrayRef]) -> Result<ArrayRef> {
    let [texts, patterns] = [&args[0], &args[1]].map(|it| it.as_string::<i32>());
    let mut last: Option<Regex> = None;
    let row = |row: usize| {
        if args.iter().any(|arg| arg.is_null(row)) {
            return Ok(None);
        }
        let group = args.get(2).map_or(0, |groups| groups.as_primitive::<Int64Type>().value(row));
        let pattern = patterns.value(row);
        let regex = match last.take().filter(|last| last.as_str() == pattern) {
            Some(same) => same,
            None => Regex::new(pattern)
                .map_err(|_| exec_datafusion_err!("{pattern:?} is not a regular expression"))?,
        };
        let regex = last.insert(regex);
        let place = usize::try_from(group).ok().filter(|place| *place < regex.captures_len());
        let place =
            place.ok_or_else(|| exec_datafusion_err!("{pattern:?} has no group {group}"))?;
        let found = regex.captures(texts.value(row)).and_then(|groups| groups.get(place));
        Ok(Some(found.map_or("", |found| found.as_str())))
    };
    Ok(Arc::new((0..texts.len()).map(row).collect::<Result<StringArray>>()?))
}
