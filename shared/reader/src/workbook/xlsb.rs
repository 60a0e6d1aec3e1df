//! What calamine does not say of an xlsb workbook. The records are those of [MS-XLSB], section 2.4.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::UTF_16LE;
use quick_xml::events::Event;
use zip::ZipArchive;

use super::damaged;
use super::look::{Look, Looks};
use super::ods::attribute;
use super::xls::{u16_at, u32_at};
use crate::Refusal;
use crate::input::Cursor;

pub(super) const WORKBOOK: &str = "xl/workbook.bin";
const LINKS: &str = "xl/_rels/workbook.bin.rels";
const STYLES: &str = "xl/styles.bin";

const ROW: u32 = 0;
/// Cells that name their column, and cells that follow the one before.
const CELLS: std::ops::RangeInclusive<u32> = 0x01..=0x0b;
const SHORT_CELLS: std::ops::RangeInclusive<u32> = 0x0c..=0x12;
const FORMAT: u32 = 0x2c;
const XF: u32 = 0x2f;
const BUNDLE_SHEET: u32 = 0x9c;
const BEGIN_CELL_XFS: u32 = 0x269;

/// More than any of these records needs.
const MAX_RECORD_BYTES: u64 = 1 << 10;

pub(super) fn looks(archive: &mut ZipArchive<Cursor>, sheet: &str) -> Result<Looks, Refusal> {
    let (styles, mut looks) = (styles(archive)?, Looks::default());
    if styles.iter().all(Option::is_none) {
        return Ok(looks);
    }
    let (path, mut row, mut next_column) = (path_of(archive, sheet)?, 0, 0);
    records(archive, &path, |kind, data| {
        let (column, style) = match kind {
            ROW => return u32_at(data, 0).map(|next| (row, next_column) = (next, 0)),
            _ if CELLS.contains(&kind) => (u32_at(data, 0)?, u32_at(data, 4)?),
            _ if SHORT_CELLS.contains(&kind) => (next_column, u32_at(data, 0)?),
            _ => return None,
        };
        next_column = column.saturating_add(1);
        looks.add((row, column), 1, styles.get(style as usize & 0xff_ffff)?.as_ref()?);
        Some(())
    })?;
    Ok(looks)
}

fn styles(archive: &mut ZipArchive<Cursor>) -> Result<Vec<Option<Look>>, Refusal> {
    let (mut formats, mut styles) = (HashMap::new(), Vec::new());
    if archive.index_for_name(STYLES).is_none() {
        return Ok(styles);
    }
    records(archive, STYLES, |kind, data| {
        match kind {
            FORMAT => _ = formats.insert(u16_at(data, 0)?, Look::of(&string(data.get(2..)?)?.0)),
            // Those before are of named styles.
            BEGIN_CELL_XFS => styles.clear(),
            XF => styles.push(formats.get(&u16_at(data, 2)?).cloned().flatten()),
            _ => {}
        }
        Some(())
    })?;
    Ok(styles)
}

/// The part of the archive that holds a sheet.
fn path_of(archive: &mut ZipArchive<Cursor>, sheet: &str) -> Result<String, Refusal> {
    let mut link = None;
    records(archive, WORKBOOK, |kind, data| {
        let (id, rest) = string(data.get(8..).filter(|_| kind == BUNDLE_SHEET)?)?;
        (string(rest)?.0 == sheet).then(|| link = Some(id))
    })?;
    let links = BufReader::new(archive.by_name(LINKS).map_err(damaged)?);
    let (mut links, mut buffer) = (quick_xml::Reader::from_reader(links), Vec::new());
    loop {
        buffer.clear();
        match links.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(tag) | Event::Empty(tag)
                if link.is_some() && attribute(&tag, "Id") == link =>
            {
                let target = attribute(&tag, "Target").unwrap_or_default();
                return Ok(target.strip_prefix('/').map_or(format!("xl/{target}"), str::to_owned));
            }
            Event::Eof => return Err(damaged("a sheet is missing")),
            _ => {}
        }
    }
}

/// Hands the kind and the start of each record to `take`.
/// What is malformed is for calamine to report.
fn records(
    archive: &mut ZipArchive<Cursor>,
    path: &str,
    mut take: impl FnMut(u32, &[u8]) -> Option<()>,
) -> Result<(), Refusal> {
    let (mut part, mut data) =
        (BufReader::new(archive.by_name(path).map_err(damaged)?), Vec::new());
    let mut read = || {
        while !part.fill_buf()?.is_empty() {
            let (kind, length) = (varint(&mut part)?, varint(&mut part)?);
            let mut record = part.by_ref().take(length.into());
            data.clear();
            record.by_ref().take(MAX_RECORD_BYTES).read_to_end(&mut data)?;
            if record.limit() > 0 {
                io::copy(&mut record, &mut io::sink())?;
            }
            take(kind, &data);
        }
        io::Result::Ok(())
    };
    read().map_err(damaged)
}

fn varint(part: &mut impl Read) -> io::Result<u32> {
    let (mut value, mut byte) = (0, [0]);
    for shift in [0, 7, 14, 21] {
        part.read_exact(&mut byte)?;
        value |= u32::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            break;
        }
    }
    Ok(value)
}

/// The string that `data` starts with, and what follows it.
fn string(data: &[u8]) -> Option<(String, &[u8])> {
    let (text, rest) = data.get(4..)?.split_at_checked(u32_at(data, 0)? as usize * 2)?;
    Some((UTF_16LE.decode_without_bom_handling(text).0.into_owned(), rest))
}
