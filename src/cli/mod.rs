//! The `mandated` command.

mod demo;
mod init;
mod manage;
mod receipt;
mod serve;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};

use crate::app::App;
use crate::clock::Clock;
use crate::config::Config;

/// An OAuth 2.0 authorization server for people who hand jobs to AI agents.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try it: a throwaway server with a sample agent and hotel
    Demo(demo::Demo),
    /// Write a commented configuration file with fresh secrets
    Init(ConfigFile),
    /// Run the server
    Serve(ConfigFile),
    /// Manage the people who sign in
    #[command(subcommand)]
    User(manage::User),
    /// Manage agents
    #[command(subcommand)]
    Agent(manage::Agent),
    /// Settle attempts whose outcome is unknown
    #[command(subcommand)]
    Attempt(manage::Attempt),
    /// Check signed receipts
    #[command(subcommand)]
    Receipt(receipt::Command),
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file
    #[arg(
        long = "config",
        value_name = "FILE",
        env = "MANDATED_CONFIG",
        default_value = "mandated.toml"
    )]
    path: PathBuf,
}

impl ConfigFile {
    /// Opens the store that the file names, runs `work` and disconnects.
    async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&Arc<App>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let app = App::open(Config::load(&self.path)?, Clock::default()).await?;
        let result = work(&app).await;
        app.store.close().await;
        result
    }
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    crate::server::log::start(if matches!(command, Command::Serve(_)) {
        "warn,mandated=info"
    } else {
        "warn"
    });
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build();
    match runtime
        .map_err(anyhow::Error::from)
        .and_then(|runtime| runtime.block_on(run(command)))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(demo) => demo.run().await,
        Command::Init(file) => init::run(&file.path),
        Command::Serve(file) => file.with(serve::run).await,
        Command::User(command) => command.run().await,
        Command::Agent(command) => command.run().await,
        Command::Attempt(command) => command.run().await,
        Command::Receipt(command) => command.run().await,
    }
}
