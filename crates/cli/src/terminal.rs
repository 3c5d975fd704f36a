//! Standard output, warnings, colour, and progress over work that is spread across the cores.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Stdout, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;

/// Evaluation recurses as deep as its limits allow. Pages of a stack cost nothing until they are used.
pub(crate) const STACK: usize = 16 << 20;

/// Standard output. Once its reader has gone the rest is dropped, so the exit status still tells the result.
pub(crate) struct Output(Stdout);

pub(crate) fn output() -> BufWriter<Output> {
    BufWriter::new(Output(io::stdout()))
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(outcome: io::Result<T>, otherwise: T) -> io::Result<T> {
    outcome.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(otherwise) } else { Err(error) })
}

/// Writes a line to standard error. There is nowhere to report that this failed.
pub(crate) fn complain(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn warn(warnings: impl IntoIterator<Item = impl Display>) {
    warnings.into_iter().for_each(|warning| complain(format_args!("Warning: {warning}")));
}

/// Whether standard output is a terminal that takes colour, and `NO_COLOR` is not set.
pub(crate) fn has_colour() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// Maps items in order. From `many` items on it uses every core and shows progress; below, threads cost more than
/// they save.
pub(crate) fn map<'a, T: Sync, U: Send>(
    doing: &'static str,
    many: usize,
    items: &'a [T],
    work: impl Fn(&'a T) -> U + Sync,
) -> Vec<U> {
    static HAS_THREADS: LazyLock<bool> =
        LazyLock::new(|| rayon::ThreadPoolBuilder::new().stack_size(STACK).build_global().is_ok());
    if items.len() < many || !*HAS_THREADS {
        return items.iter().map(work).collect();
    }
    let outermost = rayon::current_thread_index().is_none();
    let bar = (outermost && io::stderr().is_terminal()).then(|| progress(doing, items.len()));
    items.par_iter().map(&work).inspect(|_| bar.iter().for_each(|bar| bar.inc(1))).collect()
}

fn progress(doing: &'static str, count: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}");
    let bar = ProgressBar::new(count as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_message(doing).with_finish(ProgressFinish::AndClear)
}
