//! Log lines on standard error, as text or JSON.

use std::error::Error;
use std::fmt;
use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::flags::{LogFormat, ProcessFlags};
use crate::otlp::traces;

pub(crate) fn install(flags: &ProcessFlags) {
    // Libraries stop at INFO: below it they log request and response bodies, which may hold Secrets.
    let (own, libraries) = match flags.v {
        0 => (Level::WARN, Level::ERROR),
        1..=3 => (Level::INFO, Level::ERROR),
        4..=5 => (Level::DEBUG, Level::ERROR),
        _ => (Level::TRACE, Level::INFO),
    };
    // The client logs each failed call, which its caller logs again with more to say.
    let filter = Targets::new().with_default(libraries).with_target("ephor", own);
    let filter = filter.with_target("kube_client", tracing::level_filters::LevelFilter::OFF);
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr);
    let lines = match flags.logging_format {
        LogFormat::Text => lines.with_ansi(!flags.disable_log_color && stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let registry = tracing_subscriber::registry();
    if flags.otlp.enable_tracing {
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
        formatter.write_str(&line.trim_end_matches(": ").replace(char::is_control, " "))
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
