//! Looks through a file for the places where elements lie.

use std::collections::HashMap;

use super::events::{Events, Tag, Token};
use crate::Refusal;
use crate::locate::{Places, TOP};

pub(super) fn places(mut events: Events) -> Result<Places, Refusal> {
    let (mut places, mut buffer) = (Places::new(true), Vec::new());
    let mut open = vec![Some(TOP)];
    // For each place, the count of its parent's elements when it last came.
    let mut came_in = HashMap::new();
    // The name of an element that has attributes and as yet nothing else.
    let mut bare: Option<String> = None;
    while let Some(token) = events.next(&mut buffer)? {
        let outer = open.last().copied().flatten();
        match (token, outer) {
            (Token::Open(_), None) => open.push(None),
            (Token::Open(tag), Some(outer)) => {
                let Tag { name, attributes, .. } = Tag::new(&tag);
                places.note_key(outer, &name);
                let place = places.enter(outer, &name);
                if let Some(place) = place {
                    let parent = places.all[outer].objects;
                    places.all[place].is_list |= came_in.insert(place, parent) == Some(parent);
                    places.all[place].objects += 1;
                    attributes.iter().for_each(|(key, _)| places.note_key(place, key));
                }
                bare = (!attributes.is_empty()).then_some(name);
                open.push(place);
            }
            (Token::Close, _) => (bare, _) = (None, open.pop()),
            (Token::Text(Ok(text)), Some(place)) if !text.trim_ascii().is_empty() => {
                bare.take().inspect(|name| places.note_key(place, name));
            }
            _ => {}
        }
        events.release();
    }
    Ok(places)
}
