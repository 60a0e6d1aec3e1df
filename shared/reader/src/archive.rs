//! Zip archives. Each member is read as a file would be, and together they are one table.

use std::collections::HashSet;
use std::io::{self, Read};
use std::sync::Arc;

use deflate64::Deflate64Decoder;
use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use weir_dataset::{Compression, header_key};
use zip::{CompressionMethod, ZipArchive};

use crate::Refusal;
use crate::block::Block;
use crate::compression::{self, Allowance, Stream};
use crate::content::Content;
use crate::input::{Cursor, Pages};
use crate::reject::quote;
use crate::request::Request;

/// How many members' names a message or a report gives.
const LISTED_NAMES: usize = 10;
/// The most files and folders in one archive.
const MAX_MEMBERS: usize = 100_000;

/// A file in an archive.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) size_bytes: u64,
    start: u64,
    packed_bytes: u64,
    method: CompressionMethod,
    checksum: u32,
}

impl Member {
    pub(crate) fn at(zip: &mut ZipArchive<Cursor>, index: usize) -> Result<Self, Refusal> {
        let entry = zip.by_index_raw(index).map_err(damaged)?;
        if entry.encrypted() {
            return Err(Refusal::unsupported("protected by a password"));
        }
        Ok(Self {
            size_bytes: entry.size(),
            start: entry.data_start().ok_or_else(|| damaged("a member has no start"))?,
            packed_bytes: entry.compressed_size(),
            method: entry.compression(),
            checksum: entry.crc32(),
        })
    }

    /// The zip crate's own reader borrows its archive, and a reading must own several streams.
    pub(crate) fn stream(&self, pages: &Pages) -> io::Result<Stream> {
        let packed = pages.cursor(self.start).take(self.packed_bytes);
        let stream: Stream = match self.method {
            CompressionMethod::STORE => Box::new(packed),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(packed)),
            CompressionMethod::DEFLATE64 => Box::new(Deflate64Decoder::with_buffer(packed)),
            CompressionMethod::BZIP2 => compression::decoder(Compression::Bzip2, packed)?,
            CompressionMethod::ZSTD => compression::decoder(Compression::Zstd, packed)?,
            CompressionMethod::XZ => compression::decoder(Compression::Xz, packed)?,
            method => {
                let name = if method == CompressionMethod::LZMA { "LZMA" } else { "a rare method" };
                let message = format!("the file is compressed with {name}; zip it with Deflate");
                return Err(io::Error::other(Refusal::new("unsupported_format", message)));
            }
        };
        let stream = CrcReader::new(stream.take(self.size_bytes));
        Ok(Box::new(Checked { stream, checksum: self.checksum }))
    }
}

struct Checked {
    stream: CrcReader<io::Take<Stream>>,
    checksum: u32,
}

impl Read for Checked {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(out)?;
        if read == 0 && !out.is_empty() && self.stream.crc().sum() != self.checksum {
            return Err(io::Error::other("its checksum does not match"));
        }
        Ok(read)
    }
}

/// The members of an archive that hold rows, in the order of their names.
pub(crate) struct Archive {
    pages: Pages,
    zip: ZipArchive<Cursor>,
    /// Names and positions, the next one last.
    waiting: Vec<(Arc<str>, usize)>,
    /// What each member may expand by, beyond the size that the archive gives for it.
    spare: Allowance,
    /// The first member that had a row, and its fields. Unused if the members were asked for.
    first: Option<(Arc<str>, HashSet<String>)>,
    is_compared: bool,
    /// The member that is being read.
    pub(crate) current: Arc<str>,
    /// How many members are read.
    pub(crate) members: usize,
    /// The first few that are not, apart from those that a file system or a job left there.
    pub(crate) skipped: Vec<String>,
}

fn damaged(cause: impl std::fmt::Display) -> Refusal {
    Refusal::damaged("zip archive or workbook", cause)
}

pub(crate) fn is_zip(head: &[u8]) -> bool {
    matches!(head, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

impl Archive {
    /// Opens a zip file, unless it is a workbook.
    pub(crate) fn open(pages: &Pages, request: &Request) -> Result<Option<Self>, Refusal> {
        let zip = ZipArchive::new(pages.cursor(0)).map_err(damaged)?;
        // The directory that was found is then that of a member, or of a second archive.
        if zip.offset() > 0 {
            return Err(damaged("its directory is missing"));
        }
        if let Some(what) = other_package(&zip) {
            return Err(Refusal::unsupported(what));
        }
        if ["_rels/.rels", "xl/workbook.xml", "mimetype"].iter().any(|part| has(&zip, part)) {
            return Ok(None);
        }
        if zip.len() > MAX_MEMBERS {
            let message = format!("the archive has more than {MAX_MEMBERS} members; split it");
            return Err(Refusal::new("too_many_members", message));
        }
        if zip.has_duplicate_names() {
            let message = "the archive has two members of one name; rename one of them";
            return Err(Refusal::new("mixed_members", message));
        }
        let pattern = request.source.members.as_ref();
        let (mut waiting, mut skipped, mut size_bytes) = (Vec::new(), Vec::new(), 0_u64);
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index).map_err(damaged)?;
            let name = entry.name().map_err(damaged)?.replace('\\', "/");
            if name.split('/').any(|folder| ["_delta_log", ".hoodie"].contains(&folder))
                || name.ends_with(".metadata.json") && name.contains("metadata/")
            {
                let message = "the archive holds a table with its log, and some of its files may \
                               be dead; export the table's rows, and send those";
                return Err(Refusal::new("unsupported_format", message));
            }
            if !entry.is_file() || entry.size() == 0 || is_litter(&name) {
                continue;
            }
            let is_wanted = pattern.map_or(!is_note(&name), |pattern| {
                pattern.matches(&name) || pattern.matches(file_name(&name))
            });
            if is_wanted && pattern.is_none() && name.rsplit('/').skip(1).any(|it| it.contains('='))
            {
                let message = format!(
                    "the folders of the archive's {} hold values that its rows would lack; \
                     unpack it, and send the folder",
                    quote(&name)
                );
                return Err(Refusal::new("unsupported_format", message));
            } else if is_wanted {
                size_bytes = size_bytes.saturating_add(entry.size());
                waiting.push((Arc::from(name), index));
            } else if skipped.len() < LISTED_NAMES {
                skipped.push(name);
            }
        }
        if waiting.is_empty() {
            return Err(no_members(pattern.is_some(), &skipped));
        }
        waiting.sort_by(|one, other| other.cmp(one));
        let allowance = Allowance::new(pages.size(), request.limits.decompression_ratio);
        allowance.check(size_bytes)?;
        Ok(Some(Self {
            pages: pages.clone(),
            zip,
            spare: allowance.with((allowance.bytes - size_bytes) / waiting.len() as u64),
            members: waiting.len(),
            waiting,
            first: None,
            is_compared: pattern.is_some(),
            current: "".into(),
            skipped,
        }))
    }

    pub(crate) fn has_more(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(crate) fn close(&mut self) {
        self.waiting.clear();
    }

    /// Moves on to the next member.
    pub(crate) fn next_member(&mut self, request: &Request) -> Result<Content, Refusal> {
        let (name, index) = self.waiting.pop().ok_or_else(|| Refusal::internal("no member"))?;
        (self.current, self.is_compared) = (name, request.source.members.is_some());
        let member = Member::at(&mut self.zip, index)?;
        let allowance = self.spare.with(self.spare.bytes + member.size_bytes);
        Ok(Content::of_member(&self.pages, member, allowance))
    }

    /// Refuses a member that starts as another table than the first did. Two tables often share an
    /// `id`, and nothing else would keep the rows of one from loading among those of the other.
    pub(crate) fn compare(&mut self, block: &Block) -> Result<(), Refusal> {
        if std::mem::replace(&mut self.is_compared, true) {
            return Ok(());
        }
        let names: HashSet<_> = block.field_names().map(header_key).collect();
        let Some((first, known)) = self.first.as_ref().filter(|(_, known)| !known.is_empty())
        else {
            self.first = Some((Arc::clone(&self.current), names));
            return Ok(());
        };
        let shared = names.intersection(known).count();
        let (fewer, more) = (names.len().min(known.len()), names.len().max(known.len()));
        if shared == fewer || shared * 2 > more {
            return Ok(());
        }
        let message = format!(
            "its fields are not those of {}; send each table by itself, \
             or choose members with `source.members`, or with --members for a draft",
            quote(first)
        );
        Err(Refusal::new("mixed_members", message))
    }

    /// Says which member a refusal is about.
    pub(crate) fn blame(&self, refusal: Refusal) -> Refusal {
        let message = format!("in the archive's {}, {}", quote(&self.current), refusal.message);
        Refusal { message, ..refusal }
    }
}

fn has(zip: &ZipArchive<Cursor>, name: &str) -> bool {
    zip.index_for_name(name).is_some()
}

fn other_package(zip: &ZipArchive<Cursor>) -> Option<&'static str> {
    let packages = [
        ("word/document.xml", "a Word document"),
        ("ppt/presentation.xml", "a PowerPoint presentation"),
        ("Index/Document.iwa", "an Apple Numbers or Pages document"),
    ];
    packages.into_iter().find(|(part, _)| has(zip, part)).map(|(_, what)| what)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether a file system or a job made this member, for its own use.
fn is_litter(path: &str) -> bool {
    let marks = ["_SUCCESS", "_committed_", "_started_", "_metadata", "_common_metadata"];
    let is_hidden = |step: &str| step.starts_with('.') && step != "." && step != "..";
    path.split('/').any(|step| is_hidden(step) || ["__MACOSX", "_temporary"].contains(&step))
        || ["Thumbs.db", "desktop.ini"].contains(&file_name(path))
        || marks.iter().any(|mark| file_name(path).starts_with(mark))
}

/// Whether a member is one that is sent along with data, for people to read.
fn is_note(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    let (stem, ending) = name.rsplit_once('.').unwrap_or((&name, "txt"));
    ["md", "pdf", "xsd"].contains(&ending)
        || ending == "txt" && ["readme", "license", "licence"].contains(&stem)
}

fn no_members(has_pattern: bool, skipped: &[String]) -> Refusal {
    let names: Vec<_> = skipped.iter().map(|name| quote(name)).collect();
    let names = names.join(", ");
    let message = match (skipped, has_pattern) {
        ([], _) => return Refusal::new("empty", "the archive is empty; send it again"),
        (_, true) => format!("`source.members` matches none of the archive's {names}; change it"),
        (_, false) => format!("the archive has only {names}; send it again, with the data"),
    };
    Refusal::new("no_member", message)
}
