//! `mandated demo`, as a real process.

use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{Browser, Page};

/// The demo, with `folder` as the only place where it would think to write.
fn command(folder: &TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mandated"));
    command.arg("demo").current_dir(folder).kill_on_drop(true);
    command.envs(["TMPDIR", "TMP", "HOME"].map(|name| (name, folder.path())));
    command
}

fn is_empty(folder: &TempDir) -> bool {
    folder.path().read_dir().unwrap().next().is_none()
}

/// The demo without `--auto`, and a person who has followed what it printed.
struct Running {
    folder: TempDir,
    child: Child,
    link: String,
    browser: Browser,
}

impl Running {
    async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let mut child = command(&folder).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut printed = async |label| loop {
            if let Some(value) = lines
                .next_line()
                .await
                .unwrap()
                .unwrap()
                .trim()
                .strip_prefix(label)
            {
                return value.trim().to_owned();
            }
        };
        let (link, user, password) = (
            printed("Open").await,
            printed("User").await,
            printed("Password").await,
        );

        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none());
        let http = http.build().unwrap();
        let authorize = url::Url::parse(
            http.get(&link).send().await.unwrap().headers()["location"]
                .to_str()
                .unwrap(),
        )
        .unwrap();
        let issuer = authorize.origin().ascii_serialization();
        let browser = Browser::new(&http, &issuer, &issuer);
        let sign_in = browser
            .open(authorize.as_str())
            .await
            .form("input[name=password]");
        browser
            .submit(sign_in.set("username", &user).set("password", &password))
            .await;
        Self {
            folder,
            child,
            link,
            browser,
        }
    }

    async fn consent_page(&self) -> Page {
        self.browser.open(&self.link).await
    }

    /// The planner's page after a decision.
    async fn story(&self, decided: &Page) -> Page {
        self.browser.open(decided.reply.header("location")).await
    }
}

#[tokio::test]
async fn the_automatic_demo_tells_the_whole_story_and_leaves_nothing() {
    let folder = TempDir::new().unwrap();
    let output = command(&folder).arg("--auto").output().await.unwrap();
    let (story, log) = (
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    );
    assert!(output.status.success() && log.is_empty(), "{story}\n{log}");
    for part in [
        "wider than its own grant",
        "EUR 380",
        "outcome is unknown",
        "stops 2 agents",
        "One room, booked once",
    ] {
        assert!(story.contains(part), "{story}");
    }
    assert!(is_empty(&folder));
}

#[tokio::test]
async fn the_story_follows_what_the_person_decides() {
    let demo = Running::start().await;
    let denied = demo
        .browser
        .decide(&demo.consent_page().await, "deny")
        .await;
    assert_eq!(demo.story(&denied).await.texts("h1"), ["You said no"]);

    let approved = demo
        .browser
        .decide(&demo.consent_page().await, "approve")
        .await;
    let story = demo.story(&approved).await;
    assert_eq!(story.texts("h1"), ["One room, booked once"]);
    assert_eq!(
        demo.story(&approved).await.text(),
        story.text(),
        "a reload must not run it again"
    );
    let links = story.attributes("nav a", "href");
    assert!(
        demo.browser
            .open(&links[0])
            .await
            .text()
            .contains("BER-1001")
    );
    demo.browser.open(&links[1]).await.reply.expect(200);

    for (cap, expected) in [("300", "Haus am Lietzensee, "), ("100", "No room fits")] {
        let page = demo.consent_page().await;
        let form = page.form("button[name=decision]");
        let field = form
            .fields
            .iter()
            .find(|(name, _)| name.contains("max_nightly_price"))
            .unwrap()
            .0
            .clone();
        let review = demo
            .browser
            .submit(form.set(&field, cap).set("decision", "approve"))
            .await;
        let summary = demo
            .story(&demo.browser.decide(&review, "approve").await)
            .await
            .texts(".summary")
            .concat();
        assert!(summary.starts_with(expected), "{summary}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn ctrl_c_or_closing_the_terminal_ends_the_demo_and_leaves_nothing() {
    for signal in ["INT", "HUP"] {
        let mut demo = Running::start().await;
        assert!(!is_empty(&demo.folder));
        let interrupt = format!("kill -{signal} {}", demo.child.id().unwrap());
        Command::new("sh")
            .args(["-c", &interrupt])
            .status()
            .await
            .unwrap();
        assert!(demo.child.wait().await.unwrap().success());
        assert!(is_empty(&demo.folder));
    }
}
