//! Writes the files that other tests read.

use std::io::{Cursor, Write};

use arrow::array::{ArrayRef, RecordBatch};
use parquet::arrow::arrow_writer::{ArrowWriter, ArrowWriterOptions};
use parquet::data_type::{DataType, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

pub(super) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub(super) fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

pub(super) fn bzip2(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub(super) fn xz(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    liblzma::encode_all(bytes.as_ref(), 0).unwrap()
}

/// One bare block.
pub(super) fn snappy(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(bytes.as_ref()).unwrap()
}

/// One group of blocks, as Hadoop writes with a buffer of 32 KiB.
pub(super) fn hadoop_snappy(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let size = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes().to_vec();
    let blocks = bytes.as_ref().chunks(32 << 10).map(snappy);
    let blocks = blocks.flat_map(|block| [size(&block), block]).flatten();
    size(bytes.as_ref()).into_iter().chain(blocks).collect()
}

pub(super) fn utf16le(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub(super) fn utf16be(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

pub(super) fn windows_1252(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into_owned()
}

pub(super) fn parquet<const N: usize>(columns: [(&str, ArrayRef); N]) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// A column `v` of INT96, from days since 1970 and nanoseconds into the day.
pub(super) fn int96_parquet(values: &[(i32, u64)]) -> Vec<u8> {
    let int96 = |&(days, nanos): &(i32, u64)| {
        Int96::from(vec![nanos as u32, (nanos >> 32) as u32, (days + 2_440_588) as u32])
    };
    raw_parquet::<Int96Type>("int96 v", &values.iter().map(int96).collect::<Vec<_>>())
}

/// One required column, of a type that Arrow does not write.
pub(super) fn raw_parquet<T: DataType>(field: &str, values: &[T::T]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ required {field}; }}")).unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), <_>::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

pub(super) fn zip(parts: &[(String, String)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        writer.start_file(name.as_str(), zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(text.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A workbook of named sheets, each a line per row with `|` between its cells.
///
/// A cell is text unless it starts with `n:` (a number), `d:` (one shown as a date), `b:` (a
/// boolean), `e:` (an error) or `f:` (a formula that was never worked out).
/// `z:`, `€:` and `$:` are numbers under `00000` or a currency, and `6:` is a formula that gave 6.
/// A last line such as `merge A1:B1` merges cells. A sheet whose name starts with `.` is hidden.
pub(super) fn xlsx(sheets: &[(&str, &str)]) -> Vec<u8> {
    xlsx_with(sheets, "")
}

/// An [`xlsx`] workbook with these elements after its list of sheets.
pub(super) fn xlsx_with(sheets: &[(&str, &str)], settings: &str) -> Vec<u8> {
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let cell = |cell: &str| match cell.split_once(':') {
        Some(("n", value)) => format!("<c><v>{value}</v></c>"),
        Some(("f", formula)) => format!("<c><f>{formula}</f><v></v></c>"),
        Some(("d", value)) => format!(r#"<c s="1"><v>{value}</v></c>"#),
        Some(("z", value)) => format!(r#"<c s="2"><v>{value}</v></c>"#),
        Some(("€", value)) => format!(r#"<c s="3"><v>{value}</v></c>"#),
        Some(("$", value)) => format!(r#"<c s="4"><v>{value}</v></c>"#),
        Some((result @ ("0" | "6"), formula)) => format!("<c><f>{formula}</f><v>{result}</v></c>"),
        Some((t @ ("b" | "e"), value)) => format!(r#"<c t="{t}"><v>{value}</v></c>"#),
        _ => format!(r#"<c t="inlineStr"><is><t xml:space="preserve">{cell}</t></is></c>"#),
    };
    let (mut listed, mut links, mut parts) = (String::new(), String::new(), Vec::new());
    for (id, (name, rows)) in sheets.iter().enumerate() {
        let state = if name.starts_with('.') { "hidden" } else { "visible" };
        listed += &format!(r#"<sheet name="{name}" state="{state}" sheetId="{id}" r:id="r{id}"/>"#);
        links += &format!(
            r#"<Relationship Id="r{id}" Type="{kind}/worksheet" Target="worksheets/{id}.xml"/>"#
        );
        let row =
            |row: &str| format!("<row>{}</row>", row.split('|').map(cell).collect::<String>());
        let (rows, merges) = rows.split_once("\nmerge").unwrap_or((rows, ""));
        let merge = |range| format!(r#"<mergeCell ref="{range}"/>"#);
        let merges: String = merges.split_whitespace().map(merge).collect();
        let rows: String = rows.lines().map(row).collect();
        let sheet = format!(
            "<worksheet><sheetData>{rows}</sheetData><mergeCells>{merges}</mergeCells></worksheet>"
        );
        parts.push((format!("xl/worksheets/{id}.xml"), sheet));
    }
    let root =
        format!(r#"<Relationship Id="r" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>"#);
    let styles = r#"<numFmts><numFmt numFmtId="164" formatCode="00000"/>
        <numFmt numFmtId="165" formatCode="0.00 [$€-407]"/><numFmt numFmtId="166" formatCode="\$0"/>
        </numFmts><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/><xf numFmtId="164"/>
        <xf numFmtId="165"/><xf numFmtId="166"/></cellXfs>"#;
    let book =
        format!(r#"<workbook xmlns:r="{kind}"><sheets>{listed}</sheets>{settings}</workbook>"#);
    parts.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
        ("xl/styles.xml".into(), format!("<styleSheet>{styles}</styleSheet>")),
        ("xl/workbook.xml".into(), book),
    ]);
    zip(&parts)
}
