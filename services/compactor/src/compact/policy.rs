//! Which files of a partition to merge.

/// A partition is left alone until it has this many small files.
const CROWD: usize = 10;

/// A file is rewritten only along with this many times its rows. So each rewrite of a row at least
/// triples its file, and the number of rewrites grows with the logarithm of the partition's size.
const COMPANY: u64 = 2;

/// One merge reads at most this many files.
pub(super) const MOST_FILES: usize = 2_000;

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Merge files of like size, once a partition has many.
    Tiers,
    /// Merge all that fits together.
    All,
}

/// How big a file is. Tiers go by rows, because a tiny file's bytes are mostly its footer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Size {
    pub(super) rows: u64,
    pub(super) bytes: u64,
}

/// The places of those among a partition's `files` that should become one. Never just one.
pub(super) fn choose(files: &[Size], target_bytes: u64, effort: Effort) -> Vec<usize> {
    let mut chosen: Vec<usize> =
        (0..files.len()).filter(|place| files[*place].bytes <= target_bytes / 2).collect();
    chosen.sort_by_key(|place| files[*place]);
    if effort == Effort::Tiers {
        if chosen.len() < CROWD {
            return Vec::new();
        }
        let (mut rows, mut tier) = (0, 0);
        for (before, place) in chosen.iter().enumerate() {
            if files[*place].rows * COMPANY <= rows {
                tier = before + 1;
            }
            rows += files[*place].rows;
        }
        chosen.truncate(tier);
    }
    let mut bytes = 0;
    let fitting = chosen.iter().take(MOST_FILES).take_while(|place| {
        bytes += files[**place].bytes;
        bytes <= target_bytes
    });
    let fitting = fitting.count();
    chosen.truncate(if fitting > 1 { fitting } else { 0 });
    chosen
}

/// Merges on paper until there is nothing to merge, and gives how many rows that rewrote.
pub(super) fn simulate(files: &mut Vec<Size>, target_bytes: u64, effort: Effort) -> u64 {
    let mut rewritten = 0;
    loop {
        let mut chosen = choose(files, target_bytes, effort);
        chosen.sort_unstable();
        let merged = chosen.iter().rev().map(|place| files.swap_remove(*place));
        let merged = merged.reduce(|a, b| Size { rows: a.rows + b.rows, bytes: a.bytes + b.bytes });
        let Some(merged) = merged else { return rewritten };
        rewritten += merged.rows;
        files.push(merged);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(rows: &[u64]) -> Vec<Size> {
        rows.iter().map(|&rows| Size { rows, bytes: rows }).collect()
    }

    #[test]
    fn a_few_files_are_merged_only_on_request() {
        assert!(choose(&files(&[1; 9]), 1_000, Effort::Tiers).is_empty());
        assert_eq!(choose(&files(&[1; 10]), 1_000, Effort::Tiers).len(), 10);
        assert_eq!(choose(&files(&[400, 1]), 1_000, Effort::All), [1, 0]);
        assert!(choose(&files(&[1]), 1_000, Effort::All).is_empty());
    }

    #[test]
    fn a_file_is_not_rewritten_for_a_few_more_rows() {
        let sizes = files(&[300, 1, 1, 1, 1, 1, 1, 1, 1, 1]);
        assert_eq!(choose(&sizes, 1_000, Effort::Tiers), [1, 2, 3, 4, 5, 6, 7, 8, 9]);
    }

    #[test]
    fn large_files_are_left_alone_and_the_target_is_kept() {
        assert_eq!(choose(&files(&[501, 400, 400, 400]), 1_000, Effort::All), [1, 2]);
    }

    #[test]
    fn a_day_of_minute_files_ends_as_a_handful_and_is_rewritten_a_few_times() {
        for spread in [1, 161] {
            let (mut sizes, mut loaded, mut rewritten) = (Vec::new(), 0, 0);
            for minute in 0..1_440 {
                let rows = 20 + minute * 7_919 % spread;
                sizes.extend(files(&[rows]));
                loaded += rows;
                rewritten += simulate(&mut sizes, u64::MAX, Effort::Tiers);
                assert!(sizes.len() < 16, "{sizes:?}");
            }
            assert!(sizes.len() <= CROWD, "{sizes:?}");
            assert!(rewritten <= 5 * loaded, "{rewritten} rows rewritten for {loaded}");
        }
    }
}
