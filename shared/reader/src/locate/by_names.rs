//! With a dataset to go by, the rows are the objects that name its columns.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::words::{holds_rows, is_aside, is_paging};
use super::{Places, TOP};
use crate::request::{Request, needed};

/// How well the objects at one place name the columns.
#[derive(Default)]
struct Fit {
    columns: HashSet<usize>,
    /// Those that a page would not have by chance.
    telling: HashSet<usize>,
    has_required: bool,
    /// Whether they name most of the columns, and all that are required.
    is_good: bool,
}

impl Fit {
    fn new(places: &Places, place: usize, request: &Request) -> Self {
        let (place, mut fit) = (&places.all[place], Self::default());
        let is_feature = place.keys.contains("geometry");
        let properties = place.children.get("properties").filter(|_| is_feature);
        let properties = properties.into_iter().flat_map(|inner| &places.all[*inner].keys);
        for key in place.keys.iter().chain(properties).filter(|_| place.objects > 0) {
            let Some(part) = request.root.part(key) else { continue };
            request.root.parts[part].reach(&mut fit.columns);
            if !is_paging(key) {
                request.root.parts[part].reach(&mut fit.telling);
            }
        }
        let mut lacking = request.wanted().filter(|(index, _)| !fit.columns.contains(index));
        fit.has_required = fit.score() > 0 && !lacking.any(|(_, column)| needed(column));
        fit.is_good = fit.has_required && fit.score() * 2 > request.wanted().count();
        fit
    }

    fn score(&self) -> usize {
        self.columns.len()
    }
}

/// The place of the rows, or two places that would both do.
pub(super) fn choose(places: &Places, request: &Request) -> Result<usize, [usize; 2]> {
    let all = &places.all;
    let fits: Vec<_> = (0..all.len()).map(|place| Fit::new(places, place, request)).collect();
    let rank = |at: &usize| (fits[*at].score(), all[*at].is_list, Reverse(all[*at].around.len()));
    let named = (0..all.len()).filter(|place| fits[*place].score() > 0);
    let mut best = named.clone().rev().max_by_key(rank).unwrap_or(TOP);

    // A row may hold objects that name more columns than it does, as an order holds its payments.
    for (outer, step) in places.steps(best).filter(|(outer, _)| fits[*outer].score() > 0) {
        let (around, inner) = (&fits[outer], &fits[best]);
        let (is_better, is_usual) = (inner.score() > around.score(), holds_rows(&all[best].name));
        let is_page = is_usual || around.telling.is_empty();
        let gives_way = if request.root.part(step).is_some() {
            is_better && (is_usual || !around.is_good)
        } else if !all[best].is_list {
            around.telling.is_subset(&inner.columns) && !(all[outer].is_list && around.is_good)
        } else if all[outer].is_list {
            is_page || inner.is_good && !around.is_good
        } else if is_page
            || is_better && (!around.is_good || around.columns.is_subset(&inner.columns))
        {
            true
        } else {
            return Err([outer, best]);
        };
        if !gives_way {
            best = outer;
            break;
        }
    }

    // Nor is a page a row because it has no rows, or has rows of something else.
    let top = &fits[TOP];
    let is_rows_of_page = |list: &usize| {
        let is_usual = holds_rows(&all[*list].name);
        let is_sure = !all[TOP].is_list && is_usual;
        let is_weak = match top.telling.is_empty() {
            true => is_sure || !top.is_good,
            false => is_sure && !top.is_good && all[*list].objects == 0,
        };
        let is_column = places.steps(*list).any(|(_, step)| request.root.part(step).is_some());
        is_weak && !is_column && (is_sure || places.is_page(*list))
    };
    if best == TOP && !places.is_xml {
        let lists = places.outer_lists().filter(is_rows_of_page);
        best = lists.max_by_key(|list| (fits[*list].score(), all[*list].objects)).unwrap_or(TOP);
    }

    if places.is_xml && !all[best].is_list && fits[best].telling.is_empty() && !fits[best].is_good {
        return Ok(TOP);
    }

    let is_rival = |other: &usize| {
        let (score, most) = (fits[*other].score(), fits[best].score());
        let is_like = all[*other].is_list || all[*other].name == all[best].name;
        *other != best
            && !is_aside(&all[*other].name)
            && !places.is_inside(*other, best)
            && !places.is_inside(best, *other)
            && (fits[*other].has_required || !fits[best].has_required)
            && (score >= most || is_like && score * 2 > most)
    };
    named.into_iter().find(is_rival).map_or(Ok(best), |rival| Err([best, rival]))
}
