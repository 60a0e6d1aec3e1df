//! Decides which objects of a JSON document, or which elements of an XML one, are its rows.
//!
//! A survey of the document lists the places where objects lie, and the keys that they have there.

mod by_names;
mod by_shape;
mod words;

use std::collections::{BTreeSet, HashMap};

pub(crate) use self::words::{holds_rows, is_paging};
use crate::Refusal;
use crate::request::Request;

/// The place of the document itself.
pub(crate) const TOP: usize = 0;
/// How far down rows are looked for.
const MAX_DEPTH: usize = 16;
const MAX_PLACES: usize = 10_000;
const MAX_KEYS: usize = 100_000;
const MAX_NAME_BYTES: usize = 256;

/// All that lies under one path.
#[derive(Default)]
pub(crate) struct Place {
    /// How many objects here could be rows.
    pub(crate) objects: u64,
    /// Whether they are in an array, or follow each other.
    pub(crate) is_list: bool,
    pub(crate) keys: BTreeSet<String>,
    pub(crate) children: HashMap<String, usize>,
    name: String,
    /// The places around this one, the outermost first.
    around: Vec<usize>,
}

pub(crate) struct Places {
    pub(crate) all: Vec<Place>,
    is_xml: bool,
    keys: usize,
}

/// Where the rows are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Location {
    pub(crate) path: Vec<String>,
    /// The same, as `source.rows` spells it.
    pub(crate) spelled: String,
    /// The keys on the way there, which are in no row.
    pub(crate) beside: Vec<String>,
}

impl Places {
    pub(crate) fn new(is_xml: bool) -> Self {
        Self { all: vec![Place::default()], is_xml, keys: 0 }
    }

    /// The place under `name` in `parent`, unless that is too much to follow.
    pub(crate) fn enter(&mut self, parent: usize, name: &str) -> Option<usize> {
        let (next, outer) = (self.all.len(), &mut self.all[parent]);
        if let Some(known) = outer.children.get(name) {
            return Some(*known);
        }
        // A crowd further down must leave room for what the top of the document has yet to name.
        let crowd = if parent == TOP { outer.children.len() } else { next };
        if crowd >= MAX_PLACES
            || outer.around.len() >= MAX_DEPTH
            || !(1..=MAX_NAME_BYTES).contains(&name.len())
        {
            return None;
        }
        outer.children.insert(name.to_owned(), next);
        let around = [&outer.around[..], &[parent]].concat();
        self.all.push(Place { name: name.to_owned(), around, ..Place::default() });
        Some(next)
    }

    pub(crate) fn note_key(&mut self, place: usize, key: &str) {
        let keys = &mut self.all[place].keys;
        if self.keys < MAX_KEYS && key.len() <= MAX_NAME_BYTES && !keys.contains(key) {
            keys.insert(key.to_owned());
            self.keys += 1;
        }
    }

    /// Where the rows are, unless they are the top of the document or there are none.
    pub(crate) fn choose(&self, request: &Request) -> Result<Option<Location>, Refusal> {
        let chosen = match request.columns.is_empty() {
            true => by_shape::choose(self),
            false => by_names::choose(self, request),
        };
        let chosen = chosen.map_err(|pair| {
            let [one, other] = pair.map(|place| self.spell(place));
            let message = format!(
                "the rows could be those at `{one}` or those at `{other}`; \
                 say which with `source.rows`, or with --rows for a draft"
            );
            Refusal::new("ambiguous_rows", message)
        })?;
        Ok((chosen != TOP).then(|| Location {
            path: self.path(chosen),
            spelled: self.spell(chosen),
            beside: self.beside(chosen).map(str::to_owned).collect(),
        }))
    }

    /// The places from the top down to `place`, and each step between two of them.
    fn steps(&self, place: usize) -> impl Iterator<Item = (usize, &str)> {
        let around = &self.all[place].around;
        let inner = around.iter().copied().chain([place]).skip(1);
        around.iter().copied().zip(inner.map(|inner| self.all[inner].name.as_str()))
    }

    fn path(&self, place: usize) -> Vec<String> {
        self.steps(place).map(|(_, name)| name.to_owned()).collect()
    }

    fn beside(&self, place: usize) -> impl Iterator<Item = &str> {
        self.steps(place).flat_map(|(outer, step)| {
            self.all[outer].keys.iter().map(String::as_str).filter(move |key| *key != step)
        })
    }

    fn spell(&self, place: usize) -> String {
        let path = self.path(place);
        if self.is_xml { path.join("/") } else { spell(&path) }
    }

    fn is_inside(&self, inner: usize, outer: usize) -> bool {
        self.all[inner].around.contains(&outer)
    }

    /// The lists that are in no other list, apart from the top, and are not there as a side note.
    fn outer_lists(&self) -> impl Iterator<Item = usize> {
        (1..self.all.len()).filter(|place| {
            self.all[*place].is_list
                && self.steps(*place).all(|(outer, step)| {
                    (outer == TOP || !self.all[outer].is_list) && !words::is_aside(step)
                })
        })
    }

    /// Whether all that lies beside the list at `place` is what an API says about a page.
    fn is_page(&self, place: usize) -> bool {
        self.beside(place).all(is_paging)
    }
}

/// A path into JSON, as a dataset file has it.
pub(crate) fn spell(path: &[String]) -> String {
    let step = |(at, step): (usize, &String)| match step.contains(['.', '[']) {
        true => format!("[\"{step}\"]"),
        false => format!("{}{step}", if at == 0 { "" } else { "." }),
    };
    if path.is_empty() { "$".to_owned() } else { path.iter().enumerate().map(step).collect() }
}
