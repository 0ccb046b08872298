//! `mandated serve` as a child process, on the files and the database of a [`World`].

use std::net::SocketAddr;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::{DEADLINE, eventually};
use crate::support::World;

/// It is killed when dropped.
pub struct Process {
    /// The same world, with its calls going to this process.
    pub world: World,
    pub socket: SocketAddr,
    child: Child,
    log: Arc<Mutex<String>>,
    reading: JoinHandle<()>,
}

impl Process {
    pub async fn start(world: &World) -> Self {
        Self::with(world, "", |config| config).await
    }

    /// Runs `shell` first, to set limits or variables, and lets `edit` change the configuration.
    pub async fn with(world: &World, shell: &str, edit: impl FnOnce(String) -> String) -> Self {
        let config = std::fs::read_to_string(world.config_file()).unwrap();
        let listen = format!("listen = '{}'", world.app.config.listen);
        let config = edit(config.replacen(&listen, "listen = '127.0.0.1:0'", 1));
        let name = format!("{}.toml", uuid::Uuid::now_v7());
        let file = world.database.folder().join(name);
        std::fs::write(&file, config).unwrap();

        let script = format!("{shell}\nexec \"$0\" serve --config \"$1\"");
        let mut child = Command::new("sh")
            .args(["-ec", &script, env!("CARGO_BIN_EXE_mandated")])
            .arg(file)
            .env_remove("RUST_LOG")
            .env("TOKIO_WORKER_THREADS", "2")
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::<Mutex<String>>::default();
        let written = log.clone();
        let reading = tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                *written.lock().unwrap() += &(line + "\n");
            }
        });
        let mut process = Self {
            world: world.clone(),
            socket: world.app.config.listen,
            child,
            log,
            reading,
        };
        process.socket = process.listener("serving").await;
        process.world.address = format!("http://{}{}", process.socket, world.app.config.path(""));
        process
    }

    /// The address that a listener announces with `message`.
    pub async fn listener(&self, message: &str) -> SocketAddr {
        let line = self.logged(|line| line["message"] == message).await;
        line["listen"].as_str().unwrap().parse().unwrap()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits for a line of the log.
    pub async fn logged(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually("a line in the log", async || {
            let (has_ended, log) = (self.reading.is_finished(), self.log());
            let mut lines = log.lines().flat_map(serde_json::from_str::<Value>);
            let line = lines.find(&wanted);
            assert!(line.is_some() || !has_ended, "the process ended: {log}");
            line
        })
        .await
    }

    /// Ends it without warning.
    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }

    /// Asks it to stop, as a service manager does.
    pub async fn terminate(&self) {
        self.signal("TERM").await;
    }

    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        let status = Command::new("sh").args(["-c", &kill]).status().await;
        assert!(status.unwrap().success());
    }

    /// Waits for it to end, and returns its whole log too.
    pub async fn ended(mut self) -> (ExitStatus, String) {
        let status = tokio::time::timeout(DEADLINE, self.child.wait()).await;
        let status = status.unwrap().unwrap();
        (&mut self.reading).await.unwrap();
        (status, self.log())
    }

    /// Stops it, and requires that it never had cause to warn.
    pub async fn stop_quietly(self) {
        self.terminate().await;
        let (status, log) = self.ended().await;
        let is_quiet = log.lines().all(|line| line.contains(r#""level":"INFO""#));
        assert!(status.success() && is_quiet, "{status}: {log}");
    }
}
