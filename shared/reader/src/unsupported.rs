//! Names what cannot be read, so that none of it passes for text with one odd column.

use quick_xml::Reader;
use quick_xml::events::Event;

use crate::Refusal;

/// How files start. Where a header could start the same, the next byte is not one of text.
const SIGNATURES: [(&[u8], &str); 37] = [
    (b"ARROW1\0", "an Arrow or Feather file"),
    (b"FEA1\0", "a Feather file"),
    (b"\xff\xff\xff\xff", "an Arrow stream"),
    (b"PARE\0", "encrypted Parquet"),
    (b"SEQ\x06", "a Hadoop SequenceFile"),
    (b"RCF\x01", "a Hive RCFile"),
    (b"SQLite format 3\0", "a SQLite database"),
    (b"PGDMP\x01", "a PostgreSQL dump"),
    (b"PGCOPY\n\xff", "PostgreSQL's binary COPY format"),
    (b"--\n-- PostgreSQL database", "a SQL script from pg_dump"),
    (b"-- MySQL dump", "a SQL script from mysqldump"),
    (b"\0\x01\0\0Standard ", "an Access database"),
    (b"\x89HDF\r\n", "HDF5"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x80\x04\x95", "a Python pickle"),
    (b"\x80\x05\x95", "a Python pickle"),
    (b"$FL2@(#)", "an SPSS file"),
    (b"<stata_dta>", "a Stata file"),
    (b"\0\0\0\0\0\0\0\0\0\0\0\0\xc2\xea\x81\x60", "a SAS file"),
    (b"%PDF-", "a PDF"),
    (b"{\\rtf", "an RTF document"),
    (b"\x89PNG", "a PNG image"),
    (b"\xff\xd8\xff", "a JPEG image"),
    (b"GIF89a", "a GIF image"),
    (b"7z\xbc\xaf", "a 7z archive"),
    (b"Rar!\x1a", "a RAR archive"),
    (b"PK\x07\x08", "one part of a split zip archive"),
    (b"\x04\x22\x4d\x18", "compressed with LZ4"),
    (b"\x89LZO", "compressed with LZO"),
    (b"\x1f\x9d", "compressed with Unix compress"),
    (b"\x5d\0\0\x80\0", "compressed with LZMA"),
    (b"\x78\x9c", "compressed with zlib, as Hadoop's .deflate files are"),
    (b"-----BEGIN PGP MESSAGE", "encrypted with PGP"),
    (b"age-encryption.org/", "encrypted with age"),
    (b"version https://git-lfs", "a Git LFS pointer, in place of the data"),
    (b"\xff\xfe\0\0", "in UTF-32"),
    (b"\0\0\xfe\xff", "in UTF-32"),
];

/// Those with which a page, or a piece of one, starts.
const HTML_TAGS: &str = "a article aside b body br button caption center code col colgroup div em \
                         font footer form h1 h2 h3 h4 head header hr i iframe img input label li \
                         link main meta nav noscript ol p pre script section span strong style \
                         svg table tbody td th thead title tr ul";

/// How many characters [`is_binary`] looks at.
const GLANCE_CHARS: usize = 4096;

/// Refuses a file whose first bytes announce a format that is not read.
pub(crate) fn check(head: &[u8]) -> Result<(), Refusal> {
    let has = |at: usize, mark: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(mark));
    // What follows ORC's letters depends on its codec, and is soon a control character.
    let is_orc = has(0, b"ORC") && head.iter().take(12).any(|byte| is_odd(char::from(*byte)));
    let what = match SIGNATURES.iter().find(|(mark, _)| has(0, mark)) {
        Some((_, what)) => what,
        None if is_orc => "ORC",
        None if has(257, b"ustar\0") || has(257, b"ustar  \0") => "a tar archive",
        None if has(8, b"DUCK") && has(16, b"\0\0\0\0") => "a DuckDB database",
        // Two sizes, as in Hadoop's Snappy, and then a run of literal bytes.
        None if matches!(head, [0, 0..16, _, _, 0, 0..16, _, _, 0xf0..=0xff, ..]) => {
            "compressed with Hadoop's LZ4"
        }
        None => return Ok(()),
    };
    Err(Refusal::unsupported(what))
}

/// Whether decoded bytes have too many control characters to be text. Random bytes have one in 14.
pub(crate) fn is_binary(text: &str) -> bool {
    let glance = text.chars().take(GLANCE_CHARS);
    let odd = glance.clone().filter(|c| is_odd(*c)).count();
    odd > 2 && odd * 40 > glance.count()
}

/// Whether this is a control character that no one uses for a space or a delimiter.
fn is_odd(c: char) -> bool {
    matches!(c, '\0' | '\u{4}'..='\u{8}' | '\u{e}'..='\u{13}' | '\u{15}'..='\u{19}' | '\u{7f}')
}

/// Whether text is XML that may hold rows. Other markup is refused.
pub(crate) fn is_xml(text: &str) -> Result<bool, Refusal> {
    let Some(rest) = text.trim_start().strip_prefix('<') else { return Ok(false) };
    let starts = |mark: &str| rest.get(..mark.len()).is_some_and(|s| s.eq_ignore_ascii_case(mark));
    // A header such as `<TICKER>,<DATE>` closes nothing.
    let has_tags = rest.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && (rest.contains("</") || rest.contains("/>"));
    if !has_tags && !["?xml", "!doctype", "!--", "html"].into_iter().any(starts) {
        return Ok(false);
    }
    let (mut reader, mut names) = (Reader::from_str(text), Vec::new());
    while names.len() < 2 {
        match reader.read_event() {
            Ok(Event::Start(tag) | Event::Empty(tag)) => {
                names.push(tag.name().into_inner().to_lowercase());
            }
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => {}
        }
    }
    let name = |at: usize| names.get(at).map_or("", String::as_str);
    let is_html = |name: &str| HTML_TAGS.split(' ').any(|tag| tag == name);
    let what = match [name(0), name(1)] {
        _ if starts("!doctype html") => "HTML",
        ["html" | "div" | "span" | "script", _] => "HTML",
        ["svg", _] => "an SVG image",
        // XML of rows may well have an element `table` or `body` around them.
        [first, second]
            if !starts("?xml") && is_html(first) && (second.is_empty() || is_html(second)) =>
        {
            "HTML"
        }
        ["workbook" | "ss:workbook", _]
            if text.contains("urn:schemas-microsoft-com:office:spreadsheet") =>
        {
            "an Excel 2003 XML spreadsheet, which Excel can save as xlsx"
        }
        ["office:document", _] => "a flat OpenDocument file, which LibreOffice can save as ods",
        ["error", "code"] => "a server's error message, in place of the data",
        _ => return Ok(true),
    };
    Err(Refusal::unsupported(what))
}
