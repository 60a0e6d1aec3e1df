//! XML whose rows are the elements of one name. Nothing is fetched, and no entity is expanded.

mod element;
mod events;
mod survey;
mod typed;

use std::sync::Arc;

use encoding_rs::Encoding;
use quick_xml::Reader;
use quick_xml::events::Event;
use weir_dataset::Format;

use self::element::Element;
use self::events::{Events, Tag, Token};
use crate::block::{Block, Kind};
use crate::detected::Found;
use crate::json::Keys;
use crate::locate::{Location, Places, TOP};
use crate::records::{Opened, Records};
use crate::request::Request;
use crate::text::TextFile;
use crate::{Reason, Refusal};

/// Elements are written out by recursion, which a raised `limits.json_depth` must not overflow.
const MAX_DEPTH: usize = 256;
/// An element takes far more memory than its tags, so it counts as at least this many bytes.
const ELEMENT_BYTES: usize = 32;

/// The encoding that the XML declaration in `head` names.
pub(crate) fn declared_encoding(head: &[u8]) -> Option<&'static Encoding> {
    let Ok(Event::Decl(declaration)) = Reader::from_reader(head).read_event() else { return None };
    // Text that says UTF-16 and reads as ASCII was saved again since, and says nothing.
    Encoding::for_label_no_replacement(declaration.encoding()?.ok()?.as_bytes())
        .filter(|encoding| encoding.is_ascii_compatible())
}

pub(crate) fn open(request: &Arc<Request>, file: &TextFile) -> Result<Opened, Refusal> {
    let (location, is_declared) = match &request.source.rows {
        Some(steps) => (declared(steps), true),
        None => (choose(request, &survey::places(Events::new(request, file)?)?)?, false),
    };
    let records = Xml {
        request: Arc::clone(request),
        events: Events::new(request, file)?,
        buffer: Vec::new(),
        keys: Keys::default(),
        open: Vec::new(),
        location: location.clone(),
        is_anywhere: is_declared,
        is_found: !is_declared,
        is_hollow: false,
    };
    let found =
        Found { rows: Some(location).filter(|it| !it.path.is_empty()), ..Found::new(Format::Xml) };
    Ok(Opened { records: Box::new(records), headings: Arc::new([]), found })
}

/// `source.rows` is parsed as a path into JSON, but a name in XML may hold dots.
fn declared(steps: &[String]) -> Location {
    let spelled = steps.join(".");
    let names = spelled.split('/').filter(|name| !name.is_empty());
    let path = names.map(|name| name.rsplit(':').next().unwrap_or(name).to_owned()).collect();
    Location { path, spelled, beside: Vec::new() }
}

fn choose(request: &Request, places: &Places) -> Result<Location, Refusal> {
    // The document, and the one element that it has.
    let is_empty = places.all.len() <= TOP + 2;
    match (places.choose(request)?, request.wanted().next()) {
        (Some(location), _) => Ok(location),
        (None, Some((_, column))) if !is_empty => {
            let message = format!(
                "no element of the file has a field that names a column such as `{}`; \
                 add `aliases`, or name the rows' element in `source.rows`",
                column.name
            );
            Err(Refusal::new("no_header", message))
        }
        (None, _) => Ok(Location::default()),
    }
}

struct Xml {
    request: Arc<Request>,
    events: Events,
    buffer: Vec<u8>,
    keys: Keys,
    /// The names of the open elements, outside any row.
    open: Vec<String>,
    location: Location,
    /// Whether the path may start below the top.
    is_anywhere: bool,
    /// Whether there was a row, or an empty element where rows would have been.
    is_found: bool,
    /// Whether the innermost open element has had no child.
    is_hollow: bool,
}

impl Records for Xml {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        loop {
            self.events.release();
            match self.events.next(&mut self.buffer)? {
                Some(Token::Open(tag)) => {
                    let tag = Tag::new(&tag);
                    self.open.push(tag.name.clone());
                    self.is_hollow = !self.is_at(&self.location.path);
                    if !self.is_hollow {
                        self.is_found = true;
                        self.open.pop();
                        return self.push_row(block, tag).map(|()| true);
                    }
                }
                Some(Token::Close) => {
                    let around = self.location.path.split_last().map_or(&[][..], |(_, path)| path);
                    self.is_found |= self.is_hollow && (self.open.len() == 1 || self.is_at(around));
                    self.is_hollow = false;
                    self.open.pop();
                }
                Some(_) => {}
                None if self.is_found => return self.keys.check(&self.request).map(|()| false),
                None => {
                    let message = format!(
                        "the file has no element `{}`; correct it, or change `source.rows`",
                        self.location.spelled
                    );
                    return Err(Refusal::new("no_rows", message));
                }
            }
        }
    }
}

impl Xml {
    fn is_at(&self, path: &[String]) -> bool {
        !path.is_empty()
            && self.open.ends_with(path)
            && (self.is_anywhere || self.open.len() == path.len())
    }

    /// Reads on to the end of the row that `tag` opens.
    fn push_row(&mut self, block: &mut Block, tag: Tag) -> Result<(), Refusal> {
        let (line, depth) = (self.events.line, self.events.depth);
        let row = self.row(tag)?;
        let text = self.events.held();
        if text.len() > self.request.limits.record_size_bytes || row.is_none() {
            block.oversized(line, text);
            while self.events.depth >= depth {
                self.events.release();
                self.events.next(&mut self.buffer)?;
            }
            return Ok(());
        }
        let text = block.store(Kind::Text, text);
        block.begin(line, text);
        let put = |row: Result<Element, Reason>| {
            let row = self.events.undecodable().map_or(row, Err)?;
            let fields = element::fields(&row, &self.request, block);
            self.keys.put(&self.request, block, &fields, |cell| Ok(*cell))
        };
        if let Some(Err(reason)) = row.map(put) {
            block.fail(reason);
        }
        Ok(())
    }

    /// The row, or why it is broken. `None` says that it is too large, and has not been read whole.
    fn row(&mut self, mut tag: Tag) -> Result<Option<Result<Element, Reason>>, Refusal> {
        let limits = &self.request.limits;
        let (limit, max_depth) = (limits.record_size_bytes, limits.json_depth.min(MAX_DEPTH));
        let mut room = self.request.largest_row_bytes() / ELEMENT_BYTES;
        let mut fault = tag.fault.take();
        // Each with where its content starts.
        let mut open = vec![(Element::new(tag), 0)];
        while self.events.held().len() <= limit && room > 0 {
            let before = self.events.held().len();
            match self.events.next(&mut self.buffer)? {
                Some(Token::Open(tag)) => {
                    let mut tag = Tag::new(&tag);
                    room = room.saturating_sub(1 + tag.attributes.len());
                    fault = fault.or(tag.fault.take());
                    if open.len() > max_depth + 1 && fault.is_none() {
                        let way_out = "flatten them, or raise `limits.json_depth`";
                        let message = format!(
                            "the row's elements nest more than {max_depth} deep; {way_out}"
                        );
                        fault = Some(Reason::of_row("too_deep", message));
                    }
                    open.push((Element::new(tag), self.events.held().len()));
                }
                Some(Token::Text(Ok(text))) => {
                    open.last_mut()
                        .into_iter()
                        .for_each(|(element, _)| element.text.push_str(&text));
                }
                Some(Token::Text(Err(reason))) => fault = fault.or(Some(reason)),
                Some(Token::Other) => {}
                Some(Token::Close) | None => {
                    let Some((mut element, start)) = open.pop() else { break };
                    let Some((parent, _)) = open.last_mut() else {
                        element.close(None);
                        return Ok(Some(fault.map_or(Ok(element), Err)));
                    };
                    if fault.is_none() {
                        element.close(Some(&self.events.held()[start..before]));
                        parent.children.push(element);
                    }
                }
            }
        }
        Ok(None)
    }
}
