//! `mandated demo`: the real server on a throwaway database, with a sample agent and hotel.
//!
//! Only this file touches the server, to start it. The agent and the hotel use the client library.

mod browser;
mod hotel;
mod site;
mod story;
mod trip;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;

use self::browser::Browser;
use self::hotel::Hotel;
use self::site::Site;
use self::story::say;
use self::trip::Trip;
use super::serve::stop_on_signal;
use crate::app::App;
use crate::authority::people;
use crate::client::{Agent, Credentials, Guard, Issuer};
use crate::clock::Clock;
use crate::config::Config;
use crate::identity::password;
use crate::{secret, server};

const USER: &str = "alice";

#[derive(clap::Args)]
pub struct Demo {
    /// Sign in and approve without a browser, and fail if any step goes wrong
    #[arg(long)]
    auto: bool,
}

/// A listener on a free port of loopback, with its URL.
struct Place {
    listener: TcpListener,
    url: String,
}

/// Where the sample agent and hotel run, and what they know.
struct Cast {
    planner: Place,
    planner_secret: String,
    hotel: Place,
    hotel_secret: String,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        // Signals are caught before the folder exists, so that it is removed on every path.
        let stop = stop_on_signal()?;
        #[cfg(unix)]
        {
            // Closing the terminal ends a demo as often as Ctrl-C does.
            use tokio::signal::unix::{SignalKind, signal};
            let (mut hangup, stop) = (signal(SignalKind::hangup())?, stop.clone());
            tokio::spawn(async move { hangup.recv().await.inspect(|()| stop.cancel()) });
        }
        let folder = tempfile::Builder::new().prefix("mandated-demo-").tempdir();
        let folder = folder.context("cannot make a temporary folder for the demo's database")?;
        let place = Place::new().await?;
        let cast = Cast {
            planner: Place::new().await?,
            planner_secret: secret::text(),
            hotel: Place::new().await?,
            hotel_secret: secret::text(),
        };
        let config =
            Config::parse(&cast.config(&place.url), folder.path()).map_err(anyhow::Error::msg)?;
        let app = App::open(config, Clock::default()).await?;

        let serving = tokio::spawn(server::serve(app.clone(), place.listener, stop.clone()));
        let played = stop.run_until_cancelled(self.play(&app, cast)).await;
        stop.cancel();
        let served = serving.await;
        app.store.close().await;
        folder
            .close()
            .context("cannot remove the demo's temporary folder")?;
        served??;
        match played {
            Some(played) => played?,
            None if self.auto => bail!("the demo was interrupted"),
            None => {}
        }
        say(
            "\nThe demo has stopped, and its database is deleted. `mandated init` sets up a server to keep.",
        );
        Ok(())
    }

    async fn play(&self, app: &App, cast: Cast) -> Result<()> {
        let password = secret::code(b"abcdefghjkmnpqrstuvwxyz23456789", 16);
        people::add(
            &app.authority,
            USER,
            &password::hash(&app.identity, &password).await?,
        )
        .await?;

        // Everything is plain HTTP on loopback, so the machine needs no root certificates.
        let http = || reqwest::Client::builder().tls_certs_only([]).no_proxy();
        let issuer = Issuer::discover_with(&app.config.issuer, http()).await?;
        let guard = Guard::new(
            &issuer,
            "hotels",
            Credentials::secret(cast.hotel_secret),
            &cast.hotel.url,
        )?;
        let hotel = Hotel::new(guard.types(&["hotel_booking"]));
        let planner = Agent::new(
            &issuer,
            "trip-agent",
            Credentials::secret(cast.planner_secret),
        );
        let trip = Trip::new(issuer, hotel.clone(), cast.hotel.url)?;
        let link = format!("{}/", cast.planner.url);
        let site = Arc::new(Site::new(planner, trip, &cast.planner.url));

        say(
            "A trip planner wants to book you three nights in Berlin, for at most EUR 350 a night.",
        );
        let person = async {
            if self.auto {
                Browser::new(http())?
                    .approve(&link, USER, &password)
                    .await?;
                return site.verdict().await;
            }
            say(format_args!(
                "\n  Open      {link}\n  User      {USER}\n  Password  {password}\n"
            ));
            say(
                "Read what it asks for, tighten it if you like, and approve. Ctrl-C stops the demo.",
            );
            std::future::pending().await
        };
        tokio::select! {
            played = person => played,
            stopped = axum::serve(cast.hotel.listener, hotel.router()) => Ok(stopped?),
            stopped = axum::serve(cast.planner.listener, site.clone().router()) => Ok(stopped?),
        }
    }
}

impl Place {
    async fn new() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")
            .await
            .context("cannot listen on 127.0.0.1")?;
        Ok(Self {
            url: format!("http://{}", listener.local_addr()?),
            listener,
        })
    }
}

impl Cast {
    fn config(&self, issuer: &str) -> String {
        let Self {
            planner_secret,
            hotel_secret,
            ..
        } = self;
        let (planner, hotel) = (&self.planner.url, &self.hotel.url);
        format!(
            r#"
            issuer = "{issuer}"

            [[services]]
            id = "hotels"
            name = "Example Hotels"
            resource = "{hotel}"
            types = ["hotel_booking"]
            secret = "{hotel_secret}"

            [[agents]]
            id = "trip-agent"
            name = "Trip planner"
            secret = "{planner_secret}"
            redirect_uris = ["{planner}/callback"]
            ceiling = [{{ type = "hotel_booking", actions = ["search", "hold", "book"] }}]

            [[agents]]
            id = "searcher"
            name = "Room searcher"
            public = true
            ceiling = [{{ type = "hotel_booking", actions = ["search"] }}]

            [[agents]]
            id = "booker"
            name = "Room booker"
            public = true
            ceiling = [{{ type = "hotel_booking", actions = ["hold", "book"] }}]
            "#
        )
    }
}
