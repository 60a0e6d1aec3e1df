//! A file's bytes as a stream of UTF-8 text.

mod encoding;
mod inflate;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use self::inflate::Pieces;
use crate::content::Content;
use crate::request::Request;
use crate::{Reason, Refusal};

/// How much text detection looks at.
const SAMPLE_BYTES: usize = 1 << 20;

/// A text file that can be streamed any number of times.
#[derive(Clone)]
pub(crate) struct TextFile {
    content: Content,
    /// Unset for as long as all the text met is ASCII, which reads the same either way.
    encoding: Arc<OnceLock<&'static Encoding>>,
    /// The encoding of text that is not UTF-8, if it is declared.
    declared: Option<&'static Encoding>,
    mark_bytes: usize,
}

/// The start of a file's text.
pub(crate) struct Sample {
    pub(crate) text: String,
    /// Whether that is all of it.
    pub(crate) whole: bool,
}

impl TextFile {
    pub(crate) fn new(content: &Content, request: &Request) -> Result<Self, Refusal> {
        let mut pieces = Pieces::new(content)?;
        let head = pieces.next(encoding::HEAD_BYTES)?;
        let head = &head[..head.len().min(encoding::HEAD_BYTES)];
        let mark = Encoding::for_bom(head);
        let declared = request.source.encoding;
        // A sender who moves on to UTF-8 does not tell the dataset's owner.
        let is_final =
            |declared: &&'static Encoding| *declared == UTF_8 || !declared.is_ascii_compatible();
        let known = mark
            .map(|(encoding, _)| encoding)
            .or(declared.filter(is_final))
            .or_else(|| crate::xml::declared_encoding(head).filter(|_| declared.is_none()))
            .or_else(|| encoding::unmarked_utf16(head));
        Ok(Self {
            content: content.clone(),
            encoding: Arc::new(known.map_or_else(OnceLock::new, OnceLock::from)),
            declared,
            mark_bytes: mark.map_or(0, |(_, length)| length),
        })
    }

    pub(crate) fn encoding(&self) -> &'static Encoding {
        self.encoding.get().copied().unwrap_or(UTF_8)
    }

    pub(crate) fn open(&self) -> Result<Text, Refusal> {
        Ok(Text {
            file: self.clone(),
            pieces: self.pieces()?,
            decoder: None,
            skip_bytes: self.mark_bytes,
            ended: false,
            window: Window::default(),
        })
    }

    pub(crate) fn sample(&self) -> Result<Sample, Refusal> {
        let mut text = self.open()?;
        while text.rest().len() <= SAMPLE_BYTES && text.fill()? {}
        let mut text = text.window.text;
        let whole = text.len() <= SAMPLE_BYTES;
        text.truncate(text.floor_char_boundary(SAMPLE_BYTES));
        Ok(Sample { text, whole })
    }

    fn pieces(&self) -> Result<Pieces, Refusal> {
        Pieces::new(&self.content)
    }

    /// The encoding to read `piece` in, which is settled at the first byte that is not ASCII.
    fn encoding_of(&self, piece: &[u8]) -> Result<&'static Encoding, Refusal> {
        if self.encoding.get().is_some() || piece.is_ascii() {
            return Ok(self.encoding());
        }
        let found = match self.declared {
            _ if simdutf8::basic::from_utf8(piece).is_ok() => UTF_8,
            Some(declared) => declared,
            None => encoding::guess(self.pieces()?)?,
        };
        Ok(self.encoding.get_or_init(|| found))
    }
}

/// A stream of text, seen through a window that [`Text::fill`] extends and [`Text::consume`] cuts.
pub(crate) struct Text {
    file: TextFile,
    pieces: Pieces,
    decoder: Option<Decoder>,
    skip_bytes: usize,
    ended: bool,
    window: Window,
}

#[derive(Default)]
struct Window {
    text: String,
    /// The offset of `text` in the stream.
    base: u64,
    consumed: usize,
    /// The offsets of the replacement characters that stand for undecodable bytes.
    undecodable: VecDeque<u64>,
}

impl Text {
    /// The text that has been read and not yet consumed.
    pub(crate) fn rest(&self) -> &str {
        &self.window.text[self.window.consumed..]
    }

    /// The same, up to the first bytes that could not be decoded.
    pub(crate) fn decoded(&self) -> &str {
        let first = self.window.undecodable.front();
        first.map_or(self.rest(), |first| &self.rest()[..(first - self.offset()) as usize])
    }

    /// Whether nothing follows [`Text::rest`].
    pub(crate) fn ended(&self) -> bool {
        self.ended
    }

    /// Where [`Text::rest`] starts in the stream.
    pub(crate) fn offset(&self) -> u64 {
        self.window.base + self.window.consumed as u64
    }

    pub(crate) fn consume(&mut self, bytes: usize) {
        self.window.consumed += bytes;
        let offset = self.offset();
        while self.window.undecodable.pop_front_if(|at| *at < offset).is_some() {}
    }

    pub(crate) fn skip_to(&mut self, offset: u64) -> Result<(), Refusal> {
        loop {
            let wanted = offset - self.offset();
            self.consume(wanted.min(self.rest().len() as u64) as usize);
            if self.offset() == offset || !self.fill()? {
                return Ok(());
            }
        }
    }

    /// Consumes all text before the next of two bytes, keeping none of it in memory.
    pub(crate) fn skip_until(&mut self, one: u8, other: u8) -> Result<(), Refusal> {
        loop {
            let found = memchr::memchr2(one, other, self.rest().as_bytes());
            self.consume(found.unwrap_or(self.rest().len()));
            if found.is_some() || !self.fill()? {
                return Ok(());
            }
        }
    }

    /// Reads on to the next `end`, and gives the length before it, or one past `limit` if it is too
    /// far. `None` means that no text is left.
    pub(crate) fn line(&mut self, end: u8, limit: usize) -> Result<Option<usize>, Refusal> {
        loop {
            let length = self.rest().len();
            match memchr::memchr(end, self.rest().as_bytes()) {
                None if length <= limit + 1 && self.fill()? => {}
                found => return Ok((length > 0).then(|| found.unwrap_or(length))),
            }
        }
    }

    /// Consumes all text up to the next `end`, and that too.
    pub(crate) fn pass_line(&mut self, end: u8) -> Result<(), Refusal> {
        self.skip_until(end, end)?;
        self.consume(self.rest().len().min(1));
        Ok(())
    }

    /// Why the next `bytes` of text are no row, if some of them could not be decoded.
    pub(crate) fn undecodable(&self, bytes: usize) -> Option<Reason> {
        let first = self.window.undecodable.front()?;
        (*first < self.offset() + bytes as u64).then(|| {
            let name = self.file.encoding().name();
            let way_out = "correct them, or set `source.encoding`";
            Reason::of_row("encoding", format!("the row has bytes that are not {name}; {way_out}"))
        })
    }

    /// Reads on, unless the end was already known.
    ///
    /// The window about doubles, so a caller that starts over after each call stays linear.
    pub(crate) fn fill(&mut self) -> Result<bool, Refusal> {
        if self.ended {
            return Ok(false);
        }
        let window = &mut self.window;
        window.text.drain(..window.consumed);
        window.base += std::mem::take(&mut window.consumed) as u64;

        let piece = self.pieces.next(window.text.len().max(self.skip_bytes))?;
        self.ended = piece.is_empty();
        let piece = piece.get(std::mem::take(&mut self.skip_bytes)..).unwrap_or_default();
        let encoding = self.file.encoding_of(piece)?;
        if encoding == UTF_8
            && let Ok(text) = simdutf8::basic::from_utf8(piece)
        {
            window.text.push_str(text);
        } else if encoding == UTF_8 {
            window.decode(&mut UTF_8.new_decoder_without_bom_handling(), piece, true);
        } else {
            let fresh = || encoding.new_decoder_without_bom_handling();
            window.decode(self.decoder.get_or_insert_with(fresh), piece, self.ended);
        }
        Ok(true)
    }
}

impl Window {
    fn decode(&mut self, decoder: &mut Decoder, mut bytes: &[u8], last: bool) {
        // The decoder touches all of its output's spare room on each call, so that is kept small.
        let mut out = String::with_capacity(8 << 10);
        loop {
            out.clear();
            let (result, read) =
                decoder.decode_to_string_without_replacement(bytes, &mut out, last);
            self.text.push_str(&out);
            bytes = &bytes[read..];
            match result {
                DecoderResult::InputEmpty => return,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    self.undecodable.push_back(self.base + self.text.len() as u64);
                    self.text.push(char::REPLACEMENT_CHARACTER);
                }
            }
        }
    }
}
