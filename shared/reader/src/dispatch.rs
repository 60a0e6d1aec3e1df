//! Recognises a file's format, and hands the file to the reader of that format.

use std::io;
use std::sync::Arc;

use weir_dataset::{Compression, Format};

use crate::archive::{self, Archive};
use crate::compression::{self, snappy};
use crate::content::Content;
use crate::records::Opened;
use crate::request::Request;
use crate::text::TextFile;
use crate::{Refusal, avro, csv, fixed, json, parquet, unsupported, workbook, xml};

/// Opens a file or a member of an archive, whose first bytes are `head`.
pub(crate) fn open(
    mut content: Content,
    mut head: Vec<u8>,
    request: &Arc<Request>,
) -> Result<(Opened, Option<TextFile>), Refusal> {
    if binary_format(&head).is_none() {
        content.compression = match request.source.compression {
            Some(Compression::Zip) if content.plain().is_none() => compression(&content, &head),
            declared => declared.unwrap_or_else(|| compression(&content, &head)),
        };
        if content.compression != Compression::None {
            head = content.head()?;
        }
    }
    if compression::announced(&head) != Compression::None {
        return Err(Refusal::unsupported("compressed twice, or not as `source.compression` says"));
    }
    unsupported::check(&head)?;
    let announced = binary_format(&head);
    let (mut opened, text) = match request.source.format.or(announced) {
        Some(Format::Parquet) => (parquet::open(request, &content.pages()?)?, None),
        Some(Format::Avro) => (avro::open(request, &content)?, None),
        Some(Format::Xlsx | Format::Xlsb | Format::Xls | Format::Ods) => {
            let pages = content.pages()?;
            if archive::is_zip(&head) && Archive::open(&pages, request)?.is_some() {
                return Err(Refusal::unsupported("a zip archive that was compressed again"));
            }
            (workbook::open(request, &pages)?, None)
        }
        _ if announced.is_some() => {
            return Err(Refusal::unsupported("not text, as `source.format` says it is"));
        }
        _ => text(&content, request)?,
    };
    opened.found.compression = content.compression;
    Ok((opened, text))
}

fn compression(content: &Content, head: &[u8]) -> Compression {
    let is_bare_snappy = || {
        let mut content = content.clone();
        content.compression = Compression::Snappy;
        content.stream().is_ok_and(|mut stream| io::copy(&mut stream, &mut io::sink()).is_ok())
    };
    match compression::announced(head) {
        Compression::None
            if snappy::may_be_bare(head, content.packed_size()) && is_bare_snappy() =>
        {
            Compression::Snappy
        }
        announced => announced,
    }
}

/// The format that a file's first bytes announce, if it is not text.
fn binary_format(head: &[u8]) -> Option<Format> {
    match head {
        // A header may well start with these letters, but not go on with a control character.
        [b'P', b'A', b'R', b'1', next, ..]
            if next.is_ascii_control() && !next.is_ascii_whitespace() =>
        {
            Some(Format::Parquet)
        }
        [b'O', b'b', b'j', 1, ..] => Some(Format::Avro),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Format::Xls),
        _ if archive::is_zip(head) => Some(Format::Xlsx),
        _ => None,
    }
}

fn text(content: &Content, request: &Arc<Request>) -> Result<(Opened, Option<TextFile>), Refusal> {
    let source = &request.source;
    let file = TextFile::new(content, request)?;
    let sample = file.sample()?;
    // Where no header is due, no bytes is the ordinary way to write no rows.
    let is_fixed = !request.positions.is_empty();
    let may_be_empty = source.format == Some(Format::Jsonl) || !source.header;
    if is_fixed && (may_be_empty || !sample.text.trim().is_empty()) {
        return Ok((fixed::open(request, &file, &sample)?, Some(file)));
    }
    if sample.whole && sample.text.trim().is_empty() && !may_be_empty {
        return Err(Refusal::new(
            "empty",
            "the file is empty, without even a header; send it again",
        ));
    }
    let format = match source.format {
        Some(format) => format,
        None if unsupported::is_xml(&sample.text)? => Format::Xml,
        None if json::is_json(&sample) => Format::Json,
        None => Format::Csv,
    };
    let opened = match format {
        Format::Xml => xml::open(request, &file),
        Format::Json | Format::Jsonl => json::open(request, &file, &sample),
        _ => csv::open(request, &file, &sample),
    };
    // Text may be padded with zeros, and is still text if its header names the columns.
    let names_columns = opened.is_ok() && source.header && !request.columns.is_empty();
    if source.format.is_none()
        && format == Format::Csv
        && !names_columns
        && unsupported::is_binary(&sample.text)
    {
        return Err(Refusal::unsupported("not text, and in no format that is known"));
    }
    Ok((opened?, Some(file)))
}
