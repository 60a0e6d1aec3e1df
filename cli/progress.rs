//! A progress bar for long work, drawn only on a terminal.

use std::{
    io::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use weir_store::Meter;

use crate::output::printable;

const REDRAW: Duration = Duration::from_millis(100);

/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(400);

/// Below this size a piece of work is over too soon for a bar of its own.
const BAR_BYTES: u64 = 4 << 20;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Standard error, for lines that must not collide with the bar.
pub(crate) struct AboveTheBar;

impl Write for AboveTheBar {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Runs `work`, and meanwhile shows the largest piece on `meter`, or else a spinner with `idle`.
pub(crate) async fn shown<T>(meter: &Meter, idle: &str, work: impl Future<Output = T>) -> T {
    let style = |template| {
        ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("━╸ ")
    };
    let (measured, spinning) = (
        style("{spinner} {wide_msg} {bar:30.cyan} {bytes}/{total_bytes}"),
        style("{spinner} {wide_msg} {elapsed}"),
    );
    let mut work = std::pin::pin!(work);
    if BARS.is_hidden() {
        return work.await;
    }
    if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut work).await {
        return outcome;
    }
    let bar = BARS.add(ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
    loop {
        match meter.largest().filter(|gauge| gauge.total_bytes >= BAR_BYTES) {
            Some(gauge) => {
                bar.set_style(measured.clone());
                bar.set_length(gauge.total_bytes);
                bar.set_position(gauge.done_bytes());
                bar.set_message(printable(&gauge.label));
            }
            None => {
                bar.set_style(spinning.clone());
                bar.set_message(idle.to_owned());
            }
        }
        bar.tick();
        if let Ok(outcome) = tokio::time::timeout(REDRAW, &mut work).await {
            return outcome;
        }
    }
}
