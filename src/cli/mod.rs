//! The `mandated` command.

mod backup;
mod check;
mod clients;
mod demo;
mod init;
mod input;
mod keys;
mod output;
mod receipt;
mod records;
mod serve;
mod trial;
mod types;
mod users;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Parser, Subcommand};

use crate::app::App;
use crate::clock::Clock;
use crate::config::Config;
use output::Output;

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
    /// Check or apply the configuration
    #[command(subcommand)]
    Config(check::Config),
    /// Check, try and add types
    Type {
        #[command(subcommand)]
        command: types::Command,
        #[command(flatten)]
        file: ConfigFile,
        #[command(flatten)]
        out: Output,
    },
    /// Manage the people who sign in
    User(Group<users::User>),
    /// Manage agents and their ceilings
    Agent(Group<clients::Client<clients::AgentFlags>>),
    /// Manage services
    Service(Group<clients::Client<clients::ServiceFlags>>),
    /// List and withdraw grants
    Grant(Group<records::Grant>),
    /// List and settle attempts whose outcome is unknown
    Attempt(Group<records::Attempt>),
    /// Print receipts, and check signed ones
    #[command(subcommand)]
    Receipt(receipt::Command),
    /// Print the audit trail as JSON Lines, oldest first
    Audit {
        #[command(flatten)]
        which: crate::admin::audit::Which,
        #[command(flatten)]
        file: ConfigFile,
    },
    /// Manage the keys that sign tokens and receipts, and the key file
    Key(Group<keys::Key>),
    /// Copy a SQLite database while the server runs
    Backup(backup::Files),
    /// Replace a SQLite database with a backup, and end every live grant
    Restore(backup::Files),
    /// End every live grant after your own restore, or a failover that lost writes
    AfterRestore(backup::AfterRestore),
}

/// Commands that work on the store.
trait Administer: Subcommand {
    async fn run(self, app: &Arc<App>, out: Output) -> anyhow::Result<()>;

    /// Whether it adds something, and so may be the first command that a database sees.
    fn adds(&self) -> bool {
        false
    }
}

#[derive(Args)]
struct Group<C: Administer> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    file: ConfigFile,
    #[command(flatten)]
    out: Output,
}

impl<C: Administer> Group<C> {
    async fn run(self) -> anyhow::Result<()> {
        let Self { command, file, out } = self;
        file.open(command.adds(), async |app| command.run(app, out).await)
            .await
    }
}

#[derive(Args)]
struct ConfigFile {
    /// The configuration file
    #[arg(
        long = "config",
        global = true,
        help_heading = "Common options",
        value_name = "FILE",
        env = "MANDATED_CONFIG",
        default_value = "mandated.toml"
    )]
    path: PathBuf,
}

impl ConfigFile {
    fn load(&self) -> anyhow::Result<Config> {
        Ok(Config::load(&self.path)?)
    }

    /// Opens the store that the file names, runs `work` in the operator's name and disconnects.
    async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&Arc<App>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.open(false, work).await
    }

    async fn open<T>(
        &self,
        may_be_new: bool,
        work: impl AsyncFnOnce(&Arc<App>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let app = match may_be_new {
            true => App::attach(self.load()?, Clock::default()).await?,
            false => App::attach_existing(self.load()?, Clock::default()).await?,
        };
        let result = work(&app.acting_as(&operator())).await;
        app.store.close().await;
        result
    }
}

/// Who runs this command, as far as the environment tells.
fn operator() -> String {
    let variables = ["SUDO_USER", "USER", "USERNAME"].into_iter();
    let login = variables
        .flat_map(std::env::var)
        .find(|login| !login.is_empty());
    login.map_or("command".to_owned(), |login| format!("command:{login}"))
}

pub fn main(args: impl Iterator<Item = std::ffi::OsString>) -> ExitCode {
    let command = Cli::parse_from(args).command;
    crate::server::log::start(if matches!(command, Command::Serve(_)) {
        "warn,mandated=info"
    } else {
        "warn"
    });
    // On one core there is no work to steal, and the simpler scheduler is faster.
    let mut runtime = match std::thread::available_parallelism().map(usize::from) {
        Ok(1) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    match runtime
        .enable_all()
        .build()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| runtime.block_on(run(command)))
    {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output has had enough, as `head` soon has.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            output::note(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(demo) => demo.run().await,
        Command::Init(file) => init::run(&file.path),
        Command::Serve(file) => {
            let app = App::for_server(file.load()?, Clock::default()).await?;
            let served = serve::run(&app).await;
            app.store.close().await;
            served
        }
        Command::Config(command) => command.run().await,
        Command::Type { command, file, out } => command.run(&file, out).await,
        Command::User(command) => command.run().await,
        Command::Agent(command) => command.run().await,
        Command::Service(command) => command.run().await,
        Command::Grant(command) => command.run().await,
        Command::Attempt(command) => command.run().await,
        Command::Receipt(command) => command.run().await,
        Command::Audit { which, file } => {
            file.with(async |app| records::audit(app, which).await)
                .await
        }
        Command::Key(command) => command.run().await,
        Command::Backup(files) => files.back_up().await,
        Command::Restore(files) => files.restore().await,
        Command::AfterRestore(command) => command.run().await,
    }
}
