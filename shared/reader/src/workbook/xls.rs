//! What calamine does not say of an xls workbook. The records are those of [MS-XLS], section 2.4.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use cfb::CompoundFile;
use encoding_rs::{UTF_16LE, WINDOWS_1252};
use weir_dataset::Limits;

use super::book::{Position, check_size, has_password};
use super::damaged;
use super::look::{Look, Looks};
use crate::Refusal;
use crate::input::Pages;

const FORMULA: u16 = 0x06;
const FILE_PASS: u16 = 0x2f;
const CONTINUE: u16 = 0x3c;
const BOUND_SHEET: u16 = 0x85;
const MUL_RK: u16 = 0xbd;
const XF: u16 = 0xe0;
const SST: u16 = 0xfc;
const LABEL_SST: u16 = 0xfd;
const NUMBER: u16 = 0x203;
const RK: u16 = 0x27e;
const FORMAT: u16 = 0x41e;
const BOF: u16 = 0x809;

/// The empty string as a formula's result, which is what xlwt stores for all, and in a formula.
const EMPTY_RESULT: [u8; 8] = [3, 0, 0, 0, 0, 0, 0xff, 0xff];
const EMPTY_LITERAL: &[u8] = &[0x17, 0];

/// The version in `BOF` from Excel 97 on.
const BIFF8: u16 = 0x600;

/// The looks of each sheet, in order. Refuses a workbook that is too large to read whole.
pub(super) fn survey(pages: &Pages, limits: &Limits) -> Result<Vec<Looks>, Refusal> {
    let mut file = CompoundFile::open(pages.cursor(0)).map_err(damaged)?;
    if file.is_stream("EncryptedPackage") {
        return Err(has_password());
    }
    let Some(name) = ["Workbook", "Book"].into_iter().find(|name| file.is_stream(name)) else {
        return Err(Refusal::unsupported("an Office document, but no workbook"));
    };
    let stream = file.open_stream(name).map_err(damaged)?;
    check_size(0, stream.len(), limits)?;

    let (mut stream, mut survey) = (BufReader::new(stream), Survey::default());
    let (mut head, mut data, mut offset) = ([0; 4], Vec::new(), 0);
    // Zeros may follow the last record.
    while !stream.fill_buf().map_err(damaged)?.is_empty() && stream.read_exact(&mut head).is_ok() {
        let [kind, length] = [0, 2].map(|at| u16::from_le_bytes([head[at], head[at + 1]]));
        data.clear();
        stream.by_ref().take(length.into()).read_to_end(&mut data).map_err(damaged)?;
        if kind == FILE_PASS {
            return Err(has_password());
        }
        // What is malformed is for calamine to report.
        survey.take(kind, &data, offset);
        offset += 4 + u32::from(length);
    }
    check_size(survey.cells, survey.text_bytes, limits)?;
    if !survey.has_results {
        for (sheet, at) in survey.formulas {
            survey.sheets[sheet].add(at, 1, &Look::NoResult);
        }
    }
    Ok(survey.sheets)
}

#[derive(Default)]
struct Survey {
    is_biff8: bool,
    formats: HashMap<u16, Option<Look>>,
    styles: Vec<Option<Look>>,
    sheets: Vec<Looks>,
    /// The place in `sheets` of the sheet that starts at each offset.
    starts: HashMap<u32, usize>,
    sheet: usize,
    /// The table of shared strings, until its last record has come.
    table: Vec<Vec<u8>>,
    lengths: Vec<u16>,
    /// The sheet and position of each formula, for as long as none shows that it was worked out.
    formulas: Vec<(usize, Position)>,
    has_results: bool,
    cells: u64,
    /// calamine copies a shared string for each cell that has it.
    text_bytes: u64,
}

impl Survey {
    fn take(&mut self, kind: u16, data: &[u8], offset: u32) -> Option<()> {
        if kind == SST || kind == CONTINUE && !self.table.is_empty() {
            self.table.push(data.to_vec());
        } else if !self.table.is_empty() {
            string_lengths(&std::mem::take(&mut self.table), &mut self.lengths);
        }
        match kind {
            BOF if offset == 0 => self.is_biff8 = u16_at(data, 0)? == BIFF8,
            BOF => self.sheet = *self.starts.get(&offset)?,
            BOUND_SHEET => {
                self.sheets.push(Looks::default());
                self.starts.insert(u32_at(data, 0)?, self.sheets.len() - 1);
            }
            FORMAT => {
                let (encoding, text) = match data.get(4) {
                    Some(flags) if self.is_biff8 && flags & 1 == 1 => (UTF_16LE, data.get(5..)?),
                    _ => (WINDOWS_1252, data.get(if self.is_biff8 { 5 } else { 3 }..)?),
                };
                let code = encoding.decode_without_bom_handling(text).0;
                self.formats.insert(u16_at(data, 0)?, Look::of(&code));
            }
            XF => self.styles.push(self.formats.get(&u16_at(data, 2)?).cloned().flatten()),
            NUMBER | RK => self.number(data, 0, u16_at(data, 4)?)?,
            FORMULA => {
                let has_literal = memchr::memmem::find(data.get(22..)?, EMPTY_LITERAL).is_some();
                self.has_results |= has_literal || data[6..14] != EMPTY_RESULT;
                let at = (u16_at(data, 0)?.into(), u16_at(data, 2)?.into());
                let is_noted = !self.has_results && self.sheet < self.sheets.len();
                self.formulas.extend(is_noted.then_some((self.sheet, at)));
                self.number(data, 0, u16_at(data, 4)?)?;
            }
            MUL_RK => {
                for (place, cell) in data.get(4..)?.as_chunks::<6>().0.iter().enumerate() {
                    self.number(data, place as u32, u16_at(cell, 0)?)?;
                }
            }
            LABEL_SST => {
                self.cells += 1;
                self.text_bytes += u64::from(*self.lengths.get(u32_at(data, 6)? as usize)?);
            }
            _ => {}
        }
        Some(())
    }

    /// Notes the cell that is `place` columns after the one that `data` starts by naming.
    fn number(&mut self, data: &[u8], place: u32, style: u16) -> Option<()> {
        self.cells += 1;
        if let Some(Some(look)) = self.styles.get(usize::from(style)) {
            let at = (u16_at(data, 0)?.into(), u32::from(u16_at(data, 2)?) + place);
            self.sheets.get_mut(self.sheet)?.add(at, 1, look);
        }
        Some(())
    }
}

/// Appends the length of each string in the `records` of a table, up to its end.
fn string_lengths(records: &[Vec<u8>], lengths: &mut Vec<u16>) -> Option<()> {
    let mut records = records.iter().map(Vec::as_slice);
    let mut rest = records.next()?.get(8..)?;
    loop {
        if rest.is_empty() {
            rest = records.next()?;
        }
        let (length, mut flags, mut at) = (u16_at(rest, 0)?, *rest.get(2)?, 3);
        lengths.push(length);
        // Runs of fonts, and a phonetic guide.
        let mut trailing_bytes = 0;
        if flags & 8 != 0 {
            (trailing_bytes, at) = (usize::from(u16_at(rest, at)?) * 4, at + 2);
        }
        if flags & 4 != 0 {
            (trailing_bytes, at) = (trailing_bytes + u32_at(rest, at)? as usize, at + 4);
        }
        rest = &rest[at..];
        // Each record says anew whether a character takes one byte or two.
        let mut left = usize::from(length);
        while left > rest.len() >> (flags & 1) {
            left -= rest.len() >> (flags & 1);
            let next = records.next()?.split_first()?;
            (flags, rest) = (*next.0, next.1);
        }
        trailing_bytes += left << (flags & 1);
        while trailing_bytes > rest.len() {
            (trailing_bytes, rest) = (trailing_bytes - rest.len(), records.next()?);
        }
        rest = &rest[trailing_bytes..];
    }
}

pub(super) fn u16_at(data: &[u8], at: usize) -> Option<u16> {
    data.get(at..)?.first_chunk().copied().map(u16::from_le_bytes)
}

pub(super) fn u32_at(data: &[u8], at: usize) -> Option<u32> {
    data.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
}
