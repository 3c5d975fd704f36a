//! Log lines on standard error, as text or JSON.

use std::error::Error;
use std::fmt;
use std::io::{IsTerminal, stderr};

use ephor_formats::text::printable;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::flags::{LogFormat, ProcessFlags};
use crate::otlp::traces;

pub(crate) fn install(flags: &ProcessFlags) {
    install_with(flags.v, flags.logging_format, !flags.disable_log_color, flags.otlp.enable_tracing);
}

/// For a program that is no controller, and exports no traces.
pub fn install_plain(verbosity: u8, format: LogFormat) {
    install_with(verbosity, format, true, false);
}

fn install_with(verbosity: u8, format: LogFormat, colour: bool, exports_traces: bool) {
    // Libraries stop at INFO: below it they log request and response bodies, which may hold Secrets.
    let (own, libraries) = match verbosity {
        0 => (Level::WARN, Level::ERROR),
        1..=3 => (Level::INFO, Level::ERROR),
        4..=5 => (Level::DEBUG, Level::ERROR),
        _ => (Level::TRACE, Level::INFO),
    };
    // The client logs each failed call, which its caller logs again with more to say.
    let filter = Targets::new().with_default(libraries).with_target("ephor", own);
    let filter = filter.with_target("kube_client", tracing::level_filters::LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(colour && stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let registry = tracing_subscriber::registry();
    if exports_traces {
        let exported = Targets::new().with_target(traces::TARGET, Level::TRACE);
        registry.with(lines.with_filter(filter)).with(traces::Recorder.with_filter(exported)).init();
    } else {
        registry.with(lines).with(filter).init();
    }
}

/// Prints an error and each cause that adds something, on one line.
pub struct Causes<'a>(pub &'a (dyn Error + 'static));

impl fmt::Display for Causes<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut line = String::new();
        for error in std::iter::successors(Some(self.0), |error| (*error).source()) {
            let text = match error.downcast_ref().or_else(|| error.downcast_ref::<Box<kube::Error>>().map(Box::as_ref))
            {
                Some(kube::Error::Api(status)) => {
                    line.push_str(&status.message);
                    break;
                }
                _ => error.to_string(),
            };
            if !line.contains(&text) {
                line.extend([&text, ": "]);
            }
        }
        // An error may quote an object, whose text must not start a log line of its own.
        formatter.write_str(&printable(line.trim_end_matches(": ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_quotes_a_line_break_stays_on_its_line() {
        let error = std::io::Error::other("bad name a\nINFO forged");
        assert_eq!(Causes(&error).to_string(), "bad name a INFO forged");
    }
}
