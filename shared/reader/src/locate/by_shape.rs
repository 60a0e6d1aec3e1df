//! With no dataset to go by, the rows are the one list of objects that a document wraps.

use super::words::{holds_rows, is_identifier, is_paging};
use super::{Places, TOP};

/// A list this long is the point of its document, whatever lies beside it.
const LONG_LIST: u64 = 100;

/// The place of the rows, or two places that would both do.
pub(super) fn choose(places: &Places) -> Result<usize, [usize; 2]> {
    let all = &places.all;
    let is_usual = |list: &usize| holds_rows(&all[*list].name);
    let mut lists: Vec<_> = places.outer_lists().filter(|at| !all[*at].keys.is_empty()).collect();
    if all[TOP].is_list {
        // Several objects are rows themselves, unless they are plainly pages.
        lists.retain(|list| {
            let is_alone = places.beside(*list).next().is_none();
            is_alone || places.is_page(*list) && (is_usual(list) || all[*list].name == "items")
        });
    }
    lists.sort_by_key(|list| (!is_usual(list), std::cmp::Reverse(all[*list].objects)));
    let Some((&first, others)) = lists.split_first() else { return Ok(without_list(places)) };
    if let Some(row) = all[first].around.iter().find(|outer| is_row(places, **outer, first)) {
        return Ok(*row);
    }
    let is_rival = |other: &&usize| {
        let shared = all[**other].keys.intersection(&all[first].keys).count();
        !is_usual(&first) || is_usual(other) || shared * 2 > all[first].keys.len()
    };
    // An element that comes once in another place is no list, and may be a row all the same.
    let is_stray = |other: &usize| {
        all[*other].name == all[first].name
            && all[*other].around.len() == all[first].around.len()
            && *other != first
            && !all[*other].keys.is_empty()
    };
    let rival = others.iter().find(is_rival).copied().or_else(|| (0..all.len()).find(is_stray));
    rival.map_or(Ok(first), |rival| Err([first, rival]))
}

/// Whether the one object at `outer` is a row, of which what lies at `inner` is only a part.
fn is_row(places: &Places, outer: usize, inner: usize) -> bool {
    let (around, part) = (&places.all[outer], &places.all[inner]);
    // The element around everything, which holds the rows and says little of its own.
    let is_frame = places.is_xml && part.is_list && part.around == [TOP, outer];
    let is_value = |key: &&String| {
        let holds_more = |child: &usize| !places.all[*child].keys.is_empty();
        !is_paging(key) && !around.children.get(*key).is_some_and(holds_more)
    };
    let mut own = around.keys.iter().filter(is_value);
    // As an `order` is in `orders`.
    let is_one_of_kind = |parent: &usize| {
        let parent = places.all[*parent].name.to_lowercase();
        places.is_xml && parent.starts_with(&around.name.to_lowercase()) && parent.ends_with('s')
    };
    around.objects > 0
        && !is_frame
        && !holds_rows(&part.name)
        && part.objects < LONG_LIST
        && (part.objects == 1 && own.clone().count() > part.keys.len()
            || own.any(|key| is_identifier(key))
            || around.around.last().is_some_and(is_one_of_kind))
}

/// A document with no list of objects is one row, or a page that is empty.
fn without_list(places: &Places) -> usize {
    let all = &places.all;
    if !places.is_xml {
        let is_rows = |list: &usize| holds_rows(&all[*list].name) && places.is_page(*list);
        return places.outer_lists().find(is_rows).unwrap_or(TOP);
    }
    let mut place = TOP;
    loop {
        let mut inner = all[place].children.values().filter(|child| !all[**child].keys.is_empty());
        let is_whole = |only: usize| all[place].children.len() == 1 || places.is_page(only);
        match (inner.next(), inner.next()) {
            (Some(&only), None) if is_whole(only) && !is_row(places, place, only) => place = only,
            _ => return place,
        }
    }
}
