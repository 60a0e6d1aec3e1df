//! The tags and the text of an XML file, one after another.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use memchr::memchr_iter;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Error, Reader, XmlVersion};

use crate::request::Request;
use crate::text::{Text, TextFile};
use crate::{Reason, Refusal};

/// The parser keeps the name of each open element, and these bound that.
const MAX_DEPTH: usize = 10_000;
const MAX_NAME_BYTES: usize = 1 << 10;

pub(super) enum Token<'a> {
    Open(BytesStart<'a>),
    Close,
    /// Text, or why a reference in it has none.
    Text(Result<Cow<'a, str>, Reason>),
    /// A comment, a declaration or the like.
    Other,
}

pub(super) struct Events {
    reader: Reader<Feed>,
    /// How many elements are open.
    pub(super) depth: usize,
    /// The line on which [`Events::held`] starts.
    pub(super) line: u64,
}

/// Lends text to the parser, and holds on to it until it is released.
struct Feed {
    text: Text,
    held: usize,
    max_bytes: usize,
}

impl BufRead for Feed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.held > self.max_bytes {
            let way_out = "shorten it, or raise `limits.record_size`";
            let message =
                format!("a tag or a text is larger than {} bytes; {way_out}", self.max_bytes / 2);
            return Err(io::Error::other(Refusal::new("record_size", message)));
        }
        while self.held == self.text.rest().len() && self.text.fill().map_err(io::Error::other)? {}
        Ok(&self.text.rest().as_bytes()[self.held..])
    }

    fn consume(&mut self, bytes: usize) {
        self.held += bytes;
    }
}

impl Read for Feed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = Read::read(&mut self.fill_buf()?, out)?;
        self.consume(count);
        Ok(count)
    }
}

impl Events {
    pub(super) fn new(request: &Request, file: &TextFile) -> Result<Self, Refusal> {
        let max_bytes = 2 * request.largest_row_bytes();
        let mut reader = Reader::from_reader(Feed { text: file.open()?, held: 0, max_bytes });
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        Ok(Self { reader, depth: 0, line: 1 })
    }

    /// The text of the tokens since the last release.
    pub(super) fn held(&self) -> &str {
        let Feed { text, held, .. } = self.reader.get_ref();
        &text.rest()[..text.rest().floor_char_boundary(*held)]
    }

    /// Why that text is no row, if some of it could not be decoded.
    pub(super) fn undecodable(&self) -> Option<Reason> {
        self.reader.get_ref().text.undecodable(self.held().len())
    }

    pub(super) fn release(&mut self) {
        let length = self.held().len();
        self.line = self.last_line();
        let feed = self.reader.get_mut();
        feed.text.consume(length);
        feed.held -= length;
    }

    fn last_line(&self) -> u64 {
        self.line + memchr_iter(b'\n', self.held().as_bytes()).count() as u64
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Refusal {
        Refusal::damaged("XML", format!("line {}: {cause}", self.last_line()))
    }

    pub(super) fn next<'a>(
        &mut self,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<Token<'a>>, Refusal> {
        buffer.clear();
        let event = self.reader.read_event_into(buffer).map_err(|error| {
            let carried = match &error {
                Error::Io(error) => error.get_ref().and_then(|cause| cause.downcast_ref()),
                _ => None,
            };
            carried.cloned().unwrap_or_else(|| self.damaged(error))
        })?;
        let token = match event {
            Event::Eof if self.depth == 0 => return Ok(None),
            Event::Eof => return Err(self.damaged("it ends within an element")),
            Event::Start(_) if self.depth == MAX_DEPTH => {
                let message =
                    format!("the file's elements nest more than {MAX_DEPTH} deep; flatten them");
                return Err(Refusal::new("too_deep", message));
            }
            Event::Start(tag) if tag.name().into_inner().len() > MAX_NAME_BYTES => {
                return Err(self.damaged("a tag's name has no end"));
            }
            Event::Start(tag) => {
                self.depth += 1;
                Token::Open(tag)
            }
            Event::End(_) => {
                self.depth -= 1;
                Token::Close
            }
            Event::Text(text) => Token::Text(Ok(text.xml10_content())),
            Event::CData(text) => Token::Text(Ok(text.xml10_content())),
            Event::GeneralRef(name) => Token::Text(match name.resolve_char_ref() {
                Ok(Some(c)) => Ok(c.to_string().into()),
                _ => resolve_xml_entity(&name).map(Cow::from).ok_or_else(|| unknown_entity(&name)),
            }),
            _ => Token::Other,
        };
        let is_space = |c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{1a}';
        match &token {
            Token::Text(text)
                if self.depth == 0 && !text.as_ref().is_ok_and(|it| it.chars().all(is_space)) =>
            {
                Err(self.damaged("it has text outside every element"))
            }
            _ => Ok(Some(token)),
        }
    }
}

fn unknown_entity(name: &str) -> Reason {
    let entity = crate::reject::quote(&format!("&{name};"));
    let message = format!("the row has {entity}, and entities are not expanded; write its text");
    Reason::of_row("broken_xml", message)
}

/// What a tag says, without namespaces and what else is about XML itself.
pub(super) struct Tag {
    pub(super) name: String,
    pub(super) attributes: Vec<(String, String)>,
    /// Why an attribute is left out.
    pub(super) fault: Option<Reason>,
}

impl Tag {
    pub(super) fn new(tag: &BytesStart) -> Self {
        let name = tag.local_name().into_inner().to_owned();
        let (mut attributes, mut fault) = (Vec::new(), None);
        // Looking for repeats here takes time that grows with the square of their number.
        for attribute in tag.attributes().with_checks(false) {
            let read = attribute.map_err(Error::from).and_then(|attribute| {
                Ok((attribute.key, attribute.normalized_value(XmlVersion::Implicit1_0)?))
            });
            match read {
                Ok((key, _)) if key.as_namespace_binding().is_some() => {}
                Ok((key, _)) if key.into_inner().starts_with("xsi:") => {}
                Ok((key, value)) if key.local_name().into_inner() == "nil" && value == "true" => {}
                Ok((key, value)) => {
                    attributes.push((key.local_name().into_inner().to_owned(), value.into()))
                }
                Err(error) => {
                    let message = format!("the row has a broken attribute ({error}); correct it");
                    fault = Some(Reason::of_row("broken_xml", message));
                    break;
                }
            }
        }
        // `<field name="id">`, as MySQL and others write a column.
        let is_named = ["field", "column"].iter().any(|word| word.eq_ignore_ascii_case(&name));
        let named =
            attributes.iter().position(|(key, _)| is_named && key.eq_ignore_ascii_case("name"));
        let name = named.map_or(name, |position| attributes.remove(position).1);
        Self { name, attributes, fault }
    }
}
