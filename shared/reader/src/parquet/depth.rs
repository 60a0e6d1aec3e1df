//! Measures how deep a file's schema nests, before the Parquet library sees it.
//!
//! The library recurses once for each level, and a stack overflow is not a panic that can be
//! caught. Its Thrift decoder is private, so the little that this takes is decoded here.

use std::io::{self, ErrorKind, Read};

use crate::input::Pages;

/// Thrift's compact types.
const I32: u8 = 5;
const LIST: u8 = 9;
const STRUCT: u8 = 12;
/// `FileMetaData.schema` and `SchemaElement.num_children`.
const SCHEMA_FIELD: i64 = 2;
const CHILDREN_FIELD: i64 = 5;
/// How deep the description of one field may nest. Today's types need four levels.
const MAX_THRIFT_DEPTH: usize = 16;

/// Whether groups nest more than `limit` deep. An error means that the footer is damaged.
pub(super) fn exceeds(pages: &Pages, limit: usize) -> io::Result<bool> {
    let end = pages.size().checked_sub(8).ok_or(ErrorKind::UnexpectedEof)?;
    let mut tail = [0; 8];
    pages.cursor(end).read_exact(&mut tail)?;
    let [a, b, c, d, b'P', b'A', b'R', b'1'] = tail else {
        return Err(io::Error::other("it has no footer, or an encrypted one"));
    };
    let length = u32::from_le_bytes([a, b, c, d]).into();
    let start = end.checked_sub(length).ok_or(ErrorKind::UnexpectedEof)?;
    let mut thrift = Thrift(pages.cursor(start).take(length));

    let mut id = 0;
    loop {
        match thrift.field(&mut id)?.ok_or(ErrorKind::InvalidData)? {
            LIST if id == SCHEMA_FIELD => break,
            other => thrift.skip(other, 0)?,
        }
    }
    // The tree is flattened depth first. These are the children still due at each level.
    let mut due: Vec<i64> = Vec::new();
    for _ in 0..thrift.list()?.0 {
        let (mut id, mut children) = (0, 0);
        while let Some(kind) = thrift.field(&mut id)? {
            match kind {
                I32 if id == CHILDREN_FIELD => children = thrift.signed()?,
                other => thrift.skip(other, 0)?,
            }
        }
        while due.pop_if(|left| *left == 0).is_some() {}
        due.last_mut().into_iter().for_each(|left| *left -= 1);
        due.extend((children > 0).then_some(children));
        if due.len() > limit {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Thrift<R>(R);

impl<R: Read> Thrift<R> {
    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.0.read_exact(&mut byte).map(|()| byte[0])
    }

    fn unsigned(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(ErrorKind::InvalidData.into())
    }

    fn signed(&mut self) -> io::Result<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Moves `id` on to a struct's next field and gives its type, unless the struct has ended.
    fn field(&mut self, id: &mut i64) -> io::Result<Option<u8>> {
        let byte = self.byte()?;
        match byte >> 4 {
            0 if byte == 0 => return Ok(None),
            0 => *id = self.signed()?,
            delta => *id = id.saturating_add(delta.into()),
        }
        Ok(Some(byte & 0x0f))
    }

    /// A list's length and the type of its elements.
    fn list(&mut self) -> io::Result<(u64, u8)> {
        let byte = self.byte()?;
        Ok((if byte >> 4 == 15 { self.unsigned()? } else { (byte >> 4).into() }, byte & 0x0f))
    }

    fn skip(&mut self, kind: u8, depth: usize) -> io::Result<()> {
        let bytes = match kind {
            // A boolean field is all in its type.
            1 | 2 => 0,
            3 => 1,
            4..=6 => self.unsigned().map(|_| 0)?,
            7 => 8,
            8 => self.unsigned()?,
            LIST if depth < MAX_THRIFT_DEPTH => {
                let (length, kind) = self.list()?;
                // In a list, a boolean takes a byte.
                (0..length).try_for_each(|_| self.skip(kind.max(3), depth + 1)).map(|()| 0)?
            }
            STRUCT if depth < MAX_THRIFT_DEPTH => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.skip(kind, depth + 1)?;
                }
                0
            }
            _ => return Err(ErrorKind::InvalidData.into()),
        };
        match io::copy(&mut self.0.by_ref().take(bytes), &mut io::sink())? == bytes {
            true => Ok(()),
            false => Err(ErrorKind::UnexpectedEof.into()),
        }
    }
}
