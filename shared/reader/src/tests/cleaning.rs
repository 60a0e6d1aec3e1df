//! What must hold of every file that the other tests read, once a row of it is erased.

use std::sync::Arc;

use weir_dataset::Definition;

use super::{Loaded, input};
use crate::{Reader, Reject, Sought, as_cleaned, clean, find};

/// Erases the first row of the file that gave `loaded`. The others must read as they did.
#[track_caller]
pub(super) fn assert_keeps(definition: &Arc<Definition>, bytes: &[u8], loaded: &Loaded) {
    let rejected = loaded.rejects.iter().map(|reject| reject.original.row);
    let Some(first) = loaded.numbers.iter().copied().chain(rejected).min() else { return };
    let finding = find(&input(bytes), definition, &Sought::default(), &[first].into()).unwrap();
    let pieces = clean(input(bytes), finding).unwrap().map(|it| it.unwrap().compressed().unwrap());
    let reader =
        Reader::open(as_cleaned(input(Vec::from_iter(pieces).concat())), Arc::clone(definition));
    let cleaned = Loaded::from(reader.unwrap()).unwrap();
    assert!(!cleaned.numbers.contains(&first));
    assert_eq!(others(&cleaned, first), others(loaded, first));
}

type Row<'a> = (&'a u64, (&'a String, &'a String));

fn others(loaded: &Loaded, erased: u64) -> (Vec<Row<'_>>, Vec<&Reject>) {
    let rows = loaded.numbers.iter().zip(loaded.rows.iter().zip(&loaded.rescued));
    let rejects = loaded.rejects.iter().filter(|reject| reject.original.row != erased);
    (rows.filter(|(row, _)| **row != erased).collect(), rejects.collect())
}
