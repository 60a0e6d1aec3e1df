//! Finds the fields of fixed-width text by the spaces that run down between them.

use std::ops::Range;

use crate::Refusal;
use crate::fixed::{self, Ruler};
use crate::header::{SAMPLE_ROWS, is_value};
use crate::text::{Sample, TextFile};

/// Text with longer lines than this is not looked into.
const MAX_LINE_BYTES: usize = 16 << 10;

pub(super) struct Fields {
    pub(super) positions: Vec<Range<usize>>,
    /// Whether the first line names them.
    pub(super) has_header: bool,
    /// Whether the last line is a remark below the rows, such as their count.
    pub(super) has_footer: bool,
}

pub(super) fn find(file: &TextFile, sample: &Sample) -> Result<Option<Fields>, Refusal> {
    let lines: Vec<_> = fixed::lines(sample).take(SAMPLE_ROWS).collect();
    let mut titles = fixed::titles(&lines);
    let lines: Vec<_> = lines.into_iter().skip(titles).map(|(_, line)| line).collect();
    // Without padding, words line up only by chance or by being dates.
    if lines.len() < 2 || lines.iter().all(|line| fixed::is_prose(line)) {
        return Ok(None);
    }
    let has_header = !lines[0].split_whitespace().any(is_value);
    let (mut ruler, end) = (Ruler::new(file, sample, Vec::new()), fixed::line_end(sample));
    // For each position: whether the header has text there, and how many rows have.
    let (mut header, mut rows, mut count) = (Vec::new(), Vec::<u64>::new(), 0);
    let (mut text, mut follows_a_blank, mut remark) = (file.open()?, false, None::<Vec<bool>>);
    while let Some(length) = text.line(end, MAX_LINE_BYTES)? {
        let line = fixed::bare(&text.rest()[..length]);
        if length > MAX_LINE_BYTES || count == SAMPLE_ROWS && runs(&header, &rows).len() < 2 {
            return Ok(None);
        } else if titles > 0 && !fixed::is_filler(line) {
            titles -= 1;
        } else if !fixed::is_filler(line) {
            rows.resize(rows.len().max(line.len()), 0);
            let mut add = |filled: Vec<bool>| {
                rows.iter_mut().zip(filled).for_each(|(rows, it)| *rows += u64::from(it))
            };
            // It was a row after all.
            remark.take().into_iter().for_each(&mut add);
            match ruler.filled(line).collect() {
                filled if count == 0 && has_header => header = filled,
                filled if follows_a_blank && fixed::is_prose(line) => remark = Some(filled),
                filled => add(filled),
            }
            count += 1;
        }
        follows_a_blank = line.trim().is_empty();
        text.pass_line(end)?;
    }
    let mut runs = runs(&header, &rows);
    if has_header {
        join(&mut runs, &header, &rows);
    }
    Ok((runs.len() > 1).then(|| Fields {
        positions: widen(runs, &rows),
        has_header,
        has_footer: remark.is_some(),
    }))
}

/// The stretches in which some line has text.
fn runs(header: &[bool], rows: &[u64]) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for at in (0..rows.len()).filter(|at| rows[*at] > 0 || header.get(*at) == Some(&true)) {
        match runs.last_mut() {
            Some(last) if last.end == at => last.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    runs
}

/// Joins runs that one space divides, if one lacks a name or values: `First name`, or a date
/// and its time.
fn join(runs: &mut Vec<Range<usize>>, header: &[bool], rows: &[u64]) {
    let is_named = |run: &Range<usize>| run.clone().any(|at| header.get(at) == Some(&true));
    let has_values = |run: &Range<usize>| rows[run.clone()].iter().any(|rows| *rows > 0);
    let is_whole = |run: &Range<usize>| is_named(run) && has_values(run);
    // A first field without a name is an index, as pandas prints one.
    let is_index = |run: &Range<usize>| run.start == 0 && !is_named(run);
    // Where no name keeps to the left of its field, a stray run is the start of the next one.
    let has_name = |at: usize| header.get(at) == Some(&true);
    let keep_right = runs.iter().all(|run| !is_whole(run) || has_name(run.end - 1));
    runs.dedup_by(|next, run| {
        let joins = next.start == run.end + 1
            && !is_index(run)
            && !(is_whole(run) && (keep_right || is_whole(next)));
        run.end = if joins { next.end } else { run.end };
        joins
    });
}

/// Gives the space between two fields to the one that would grow into it.
fn widen(mut runs: Vec<Range<usize>>, rows: &[u64]) -> Vec<Range<usize>> {
    let grows_left = |run: &Range<usize>| rows[run.start] < rows[run.end - 1];
    let leftward: Vec<_> = runs.iter().map(grows_left).collect();
    runs[0].start = 0;
    for next in 1..runs.len() {
        let border = if leftward[next] { runs[next - 1].end } else { runs[next].start };
        (runs[next - 1].end, runs[next].start) = (border, border);
    }
    if let Some(last) = runs.last_mut().filter(|_| leftward.last() == Some(&false)) {
        last.end = usize::MAX;
    }
    runs
}
