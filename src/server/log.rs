//! The log, on standard error. A line that is written while a request is served carries its id.

use std::io::IsTerminal;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{self, FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::web::current::CURRENT;

/// Lines for a person at a terminal, and JSON for anything else. `RUST_LOG` replaces `default`.
pub fn start(default: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
    // Below this level, libraries write out headers, URLs and statements.
    let discreet =
        filter_fn(|line| line.target().starts_with("mandated") || *line.level() <= Level::WARN);
    let log = tracing_subscriber::registry().with(filter).with(discreet);
    let lines = fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        log.with(lines.map_event_format(WithRequestId)).init();
    } else {
        let json = lines.json().flatten_event(true);
        log.with(json.map_event_format(WithRequestId)).init();
    }

    // A formatted message could quote a request, so only a constant one is kept.
    std::panic::set_hook(Box::new(|panic| {
        let cause = panic.payload().downcast_ref::<&str>().copied();
        let at = panic.location().map(ToString::to_string);
        tracing::error!(at, cause, "panicked");
    }));
}

struct WithRequestId<F>(F);

impl<S, N, F> FormatEvent<S, N> for WithRequestId<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let Ok(id) = CURRENT.try_with(|id| id.clone().into_header()) else {
            return self.0.format_event(context, writer, event);
        };
        let (id, mut line) = (id.to_str().unwrap_or_default(), String::new());
        self.0
            .format_event(context, Writer::new(&mut line), event)?;
        match line.strip_prefix('{') {
            Some(members) => write!(writer, "{{\"request_id\":\"{id}\",{members}"),
            None => writeln!(writer, "{} request_id={id}", line.trim_end()),
        }
    }
}
