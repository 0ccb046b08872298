//! `mandated serve`.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::authority::file;
use crate::{admin, server};

pub async fn run(app: &Arc<App>) -> anyhow::Result<()> {
    let config = &app.config;
    let listener = server::bind("listen", config.listen)?;
    let admin_listener = admin::api::bind(config)?;
    // Only now, so that a second server started by mistake does not disturb the first.
    file::apply_at_start(&app.authority).await?;
    let stop = stop_on_signal()?;
    tracing::info!(issuer = config.issuer, listen = %listener.local_addr()?, "serving");
    let admin = async {
        match admin_listener {
            Some(listener) => admin::api::serve(app, listener, &stop).await,
            None => Ok(()),
        }
    };
    tokio::try_join!(server::serve(app.clone(), listener, stop.clone()), admin)?;
    tracing::info!("stopped");
    Ok(())
}

/// A token that Ctrl-C or SIGTERM cancels.
pub fn stop_on_signal() -> std::io::Result<CancellationToken> {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()?];

    let stop = CancellationToken::new();
    for mut signal in signals {
        let stop = stop.clone();
        tokio::spawn(async move { signal.recv().await.inspect(|()| stop.cancel()) });
    }
    Ok(stop)
}
