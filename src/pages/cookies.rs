//! The cookie that holds a session, and the token that ties each form to a browser and a person.

use axum::http::header::{COOKIE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use cookie::{Cookie, SameSite};

use crate::app::App;
use crate::error::{Error, Result};
use crate::grant::PersonId;
use crate::secret;

/// The length of [`secret::text`], and of a digest.
const SECRET_LENGTH: usize = 43;

/// The two halves of the session cookie, which is written `secret.browser`.
#[derive(Clone)]
pub struct SessionCookie {
    /// The secret of a session, or a random value while nobody is signed in. Signing in or out
    /// replaces it.
    pub secret: String,
    /// Stays the same through every sign-in, so that the forms in other tabs go on working. It
    /// grants nothing.
    pub browser: String,
    /// The browser sent none, and has yet to be given this one.
    pub is_new: bool,
}

impl SessionCookie {
    pub fn of(app: &App, headers: &HeaderMap) -> Self {
        let fits = |value: &str| {
            let mut halves = value.splitn(2, '.');
            halves.all(|half| half.len() == SECRET_LENGTH)
        };
        let sent = sent(app, headers, "", fits);
        let is_new = sent.is_none();
        let value = sent.unwrap_or_else(secret::text);
        let (secret, browser) = match value.split_once('.') {
            Some((secret, browser)) => (secret.to_owned(), browser.to_owned()),
            None => (value.clone(), secret::digest(format!("browser {value}"))),
        };
        Self {
            secret,
            browser,
            is_new,
        }
    }

    /// `response`, giving this browser `secret`.
    pub fn replaced(&self, app: &App, secret: &str, response: Response) -> Result<Response> {
        set(
            app,
            "",
            &format!("{secret}.{}", self.browser),
            None,
            response,
        )
    }

    /// The token for the forms of one page: `person.nonce.mac`. The nonce makes each showing of a
    /// form different, which tells a second press from a second request for the same thing.
    pub fn form_token(&self, app: &App, person: Option<PersonId>) -> String {
        let person = person.map(|id| id.to_string()).unwrap_or_default();
        format!("{person}.{}.{}", secret::text(), self.mac(app, &person))
    }

    /// What a token says, if it was made for this browser.
    pub fn check(&self, app: &App, token: &str) -> Option<GenuineForm> {
        let (person, rest) = token.split_once('.')?;
        let (_nonce, mac) = rest.split_once('.')?;
        secret::same(mac, self.mac(app, person)).then(|| GenuineForm {
            shown_to: person.parse().ok(),
        })
    }

    fn mac(&self, app: &App, person: &str) -> String {
        app.vault.mac("form", format!("{} {person}", self.browser))
    }
}

/// Proof that a form came from a page that we showed in this browser.
pub struct GenuineForm {
    /// Who was signed in then.
    pub shown_to: Option<PersonId>,
}

/// The cookie whose name is the session cookie's and then `suffix`. Other applications' cookies on
/// the same host need not be ASCII, or even well formed.
pub fn sent(
    app: &App,
    headers: &HeaderMap,
    suffix: &str,
    fits: fn(&str) -> bool,
) -> Option<String> {
    let (name, lines) = (name(app, suffix), headers.get_all(COOKIE).into_iter());
    let mut cookies =
        lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())));
    let is_ours = |value: &&str| fits(value) && value.bytes().all(|b| b.is_ascii_graphic());
    cookies.find_map(|cookie| {
        let cookie = cookie.ok().filter(|cookie| cookie.name() == name)?;
        Some(cookie.value()).filter(is_ours).map(str::to_owned)
    })
}

/// `response`, setting a cookie that [`sent`] reads. Without `seconds` it lasts until the browser
/// closes.
pub fn set(
    app: &App,
    suffix: &str,
    value: &str,
    seconds: Option<i64>,
    mut response: Response,
) -> Result<Response> {
    let mut cookie = Cookie::build((name(app, suffix), value))
        .path("/")
        .http_only(true)
        // A link from an agent must arrive signed in, which `Strict` would prevent.
        .same_site(SameSite::Lax)
        .secure(is_https(app))
        .build();
    cookie.set_max_age(seconds.map(cookie::time::Duration::seconds));
    let header = HeaderValue::try_from(cookie.to_string()).map_err(Error::internal)?;
    response.headers_mut().append(SET_COOKIE, header);
    Ok(response)
}

/// Browsers let only this very host set a cookie with the `__Host-` prefix.
fn name(app: &App, suffix: &str) -> String {
    let prefix = if is_https(app) { "__Host-" } else { "" };
    format!("{prefix}mandated{suffix}")
}

fn is_https(app: &App) -> bool {
    app.config.issuer.starts_with("https:")
}
