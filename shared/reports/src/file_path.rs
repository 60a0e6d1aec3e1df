//! Which deliveries a person means by the path of a file.

use std::sync::Arc;

use weir_journal::Delivery;
use weir_ledger::Dataset;
use weir_store::Result;

/// How well a path names a file. The greater is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// It is the last segments of the file's `_source`, or of its key in landing.
    End,
    /// It is all of its `_source`.
    Whole,
}

fn fit(path: &str, source: &str) -> Option<Fit> {
    match source.strip_suffix(path.trim_start_matches("./"))? {
        "" => Some(Fit::Whole),
        folders => folders.ends_with('/').then_some(Fit::End),
    }
}

/// Those of `items` that fit best. A file that has just this path hides those in deeper folders.
fn best<T>(items: impl IntoIterator<Item = T>, fit: impl Fn(&T) -> Option<Fit>) -> Vec<T> {
    let fitting: Vec<_> = items.into_iter().filter_map(|it| Some((fit(&it)?, it))).collect();
    let best = fitting.iter().map(|(fit, _)| *fit).max();
    fitting.into_iter().filter(|(fit, _)| Some(*fit) == best).map(|(_, item)| item).collect()
}

/// The last segment of `path`.
fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The deliveries that `path` names, or else those with a part that it names, in their fixed order.
pub(crate) async fn deliveries_at(dataset: &Dataset, path: &str) -> Result<Vec<Arc<Delivery>>> {
    let all = dataset.journal.deliveries_named(base_name(path)).await?;
    let found = best(all.clone(), |delivery| {
        let key = format!("{}/{}", dataset.keys.landing(), delivery.name);
        fit(path, delivery.source()).or(fit(path, &key))
    });
    if !found.is_empty() {
        return Ok(found);
    }
    Ok(best(all, |delivery| delivery.files.iter().filter_map(|file| fit(path, &file.source)).max()))
}

/// The `_source` of each file of `delivery` that `path` names.
pub(crate) fn parts_at<'d>(delivery: &'d Delivery, path: &str) -> Vec<&'d String> {
    best(delivery.files.iter().map(|file| &file.source), |source| fit(path, source))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_matches_by_whole_segments_and_a_whole_name_comes_first() {
        let sources = ["a.csv", "eu/a.csv", "x/eu/a.csv", "neu/a.csv", "us/b.csv", "x/y/b.csv"];
        let named = |path| best(sources, |source| fit(path, source));
        assert_eq!(named("a.csv"), ["a.csv"]);
        assert_eq!(named("./eu/a.csv"), ["eu/a.csv"]);
        assert_eq!(named("b.csv"), ["us/b.csv", "x/y/b.csv"]);
        assert_eq!(named("y/b.csv"), ["x/y/b.csv"]);
        for path in ["u/a.csv", "eu/b.csv", ".csv", ""] {
            assert_eq!(named(path), [""; 0], "{path}");
        }
    }
}
