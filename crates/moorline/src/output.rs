//! Results go to stdout, everything else to stderr. Colour is dropped off a terminal and under `NO_COLOR`.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};

pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const ATTENTION: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const FAINT: Style = Style::new().dimmed();

/// How a command prints its result.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Writes a result byte for byte.
pub(crate) fn data(bytes: &[u8]) -> Result<()> {
    write(io::stdout().lock(), bytes)
}

/// Writes a result that may carry styles.
pub(crate) fn styled(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text.as_bytes())
}

pub(crate) fn json(value: &impl serde::Serialize) -> Result<()> {
    data(format!("{}\n", serde_json::to_string_pretty(value)?).as_bytes())
}

fn write(mut stdout: impl Write, bytes: &[u8]) -> Result<()> {
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// Writes a line of progress. There is nowhere to report that this failed.
pub(crate) fn progress(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

pub(crate) fn warning(message: impl Display) {
    progress(format_args!("{ATTENTION}warning:{ATTENTION:#} {}", plain(message)));
}

pub(crate) fn error(error: &anyhow::Error) {
    progress(format_args!("{BAD}error:{BAD:#} {}", plain(format_args!("{error:#}"))));
}

/// Text from a repository or a cluster, with nothing left in it that a terminal would obey.
pub(crate) fn plain(text: impl Display) -> String {
    text.to_string().replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}
