//! PostgreSQL servers of a test's own, to replicate, stop and promote.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tempfile::TempDir;

/// It is stopped when dropped.
pub struct Postgres {
    pub port: u16,
    folder: TempDir,
}

impl Postgres {
    pub fn primary() -> Self {
        let server = Self::new();
        server.run("initdb", "-D data -U postgres -A trust -E UTF8 --no-sync");
        server.start();
        server
    }

    /// A streaming replica.
    pub fn standby(&self) -> Self {
        let server = Self::new();
        server.run(
            "pg_basebackup",
            &format!("-D data -R --no-sync -c fast -d {}", self.url()),
        );
        server.start();
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn start(&self) {
        let settings = format!("-o-p{} -o-h127.0.0.1 -o-k. -o-cfsync=off", self.port);
        self.run("pg_ctl", &format!("start -D data -l log {settings}"));
    }

    /// Without a checkpoint, or a word to any standby.
    pub fn crash(&self) {
        self.run("pg_ctl", "stop -D data -m immediate");
    }

    pub fn promote(&self) {
        self.run("pg_ctl", "promote -D data");
    }

    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        if is_root(&folder) {
            assert!(
                Command::new("chown")
                    .arg("postgres")
                    .arg(folder.path())
                    .status()
                    .unwrap()
                    .success()
            );
        }
        Self {
            port: free_port(),
            folder,
        }
    }

    fn run(&self, program: &str, args: &str) {
        let output = self.command(program, args).output().unwrap();
        assert!(output.status.success(), "{program} {args}: {output:?}");
    }

    /// PostgreSQL refuses to run as root.
    fn command(&self, program: &str, args: &str) -> Command {
        let programs = std::env::var("MANDATED_TEST_POSTGRES_BIN")
            .expect("the folder of PostgreSQL's programs");
        let mut command = as_postgres(&format!("{programs}/{program}"));
        command
            .args(args.split(' '))
            .current_dir(self.folder.path());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // The test may have stopped it already.
        drop(self.command("pg_ctl", "stop -D data -m immediate").output());
    }
}

pub fn as_postgres(program: &str) -> Command {
    let mut command = Command::new(program);
    if is_root(&TempDir::new().unwrap()) {
        command = Command::new("setpriv");
        command.args([
            "--reuid=postgres",
            "--regid=postgres",
            "--init-groups",
            program,
        ]);
    }
    command
}

pub fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

fn is_root(own: &TempDir) -> bool {
    own.path().metadata().unwrap().uid() == 0
}
