//! Looks at all the bytes of a file, inside any compression, and not only at its rows.

use std::{
    io::{self, BufReader, Read},
    sync::Arc,
};

use weir_dataset::{Format, Limits};
use zip::ZipArchive;

use super::Sought;
use crate::{
    Input, ReadError,
    archive::{self, Member},
    compression::{self, Allowance},
    content::Content,
    input::Pages,
    records::Blocks,
};

const PIECE_BYTES: u64 = 1 << 20;
/// Each piece begins with this much of the one before, so that no value is cut in two.
const OVERLAP_BYTES: usize = 1 << 10;

/// Whether a file mentions a long value that `sought` knows. The error is the input's own.
pub fn mentions(input: &Arc<dyn Input>, sought: &Sought) -> io::Result<bool> {
    Ok(sought.knows_values() && any_piece(input, &|bytes| sought.is_mentioned_in(bytes))?)
}

/// Whether one occurs in the rows of a Parquet or Avro file, which have their own compression.
pub fn occurs_in_rows(input: Arc<dyn Input>, sought: &Sought) -> io::Result<bool> {
    let search = || {
        let blocks = Blocks::open(Pages::new(input), Arc::default())?;
        if matches!(blocks.found.format, Format::Parquet | Format::Avro) {
            for block in blocks {
                if sought.occurs_in(block?.bytes()) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    };
    match search() {
        Err(ReadError::Input(error)) => Err(error),
        found => Ok(found.unwrap_or(false)),
    }
}

/// Whether it has a long value, even one that is known only by its hash.
pub(super) fn has_value(input: &Arc<dyn Input>, sought: &Sought) -> io::Result<bool> {
    // Without its zeros, most of UTF-16 is UTF-8.
    any_piece(input, &|bytes| sought.is_long_in(&String::from_utf8_lossy(bytes).replace('\0', "")))
}

/// What is damaged is searched as far as it goes.
fn any_piece(input: &Arc<dyn Input>, has: &dyn Fn(&[u8]) -> bool) -> io::Result<bool> {
    let (pages, ratio) = (Pages::new(Arc::clone(input)), Limits::default().decompression_ratio);
    let file = Content::of_file(&pages, ratio);
    let is_zip = file.head().is_ok_and(|head| archive::is_zip(&head));
    let found = match ZipArchive::new(pages.cursor(0)).ok().filter(|_| is_zip) {
        None => has_piece(file, has),
        Some(mut zip) => (0..zip.len()).any(|index| {
            let allowance = Allowance::new(pages.size(), ratio);
            let member = Member::at(&mut zip, index);
            member.is_ok_and(|member| has_piece(Content::of_member(&pages, member, allowance), has))
        }),
    };
    match pages.blame(Ok(found)) {
        Err(ReadError::Input(error)) => Err(error),
        _ => Ok(found),
    }
}

fn has_piece(mut content: Content, has: &dyn Fn(&[u8]) -> bool) -> bool {
    content.compression = compression::announced(&content.head().unwrap_or_default());
    let Ok(stream) = content.stream() else { return false };
    let (mut stream, mut piece) = (BufReader::new(stream), Vec::new());
    loop {
        let read = stream.by_ref().take(PIECE_BYTES).read_to_end(&mut piece);
        if has(&piece) {
            return true;
        } else if !read.is_ok_and(|bytes| bytes > 0) {
            return false;
        }
        piece.drain(..piece.len().saturating_sub(OVERLAP_BYTES));
    }
}
