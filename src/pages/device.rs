//! Where a person types the code that another device shows (RFC 8628 §3.3).

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use qrcode::QrCode;
use qrcode::render::svg;
use tokio::sync::Mutex;

use super::view::{Notice, Tone, with_query};
use super::visit::{Frame, Leads, Visit, render};
use crate::error::{Code, Error, Result};
use crate::grant::request::spaced_user_code;
use crate::grant::{Person, Request};
use crate::identity::throttle::{self, Throttle};
use crate::store::requests::{self, By};
use crate::terms::inert;
use crate::web::{self, Form};

#[derive(Template)]
#[template(path = "device.html")]
struct Device {
    frame: Frame,
    warning: Notice,
    typed: String,
    error: Option<String>,
    handover: Handover,
}

/// The device link as a QR code, for moving to a phone.
pub struct Handover {
    pub image: String,
    pub code: Option<String>,
}

impl Handover {
    pub fn new(frame: &Frame, code: Option<&str>) -> Self {
        let code = code.and_then(user_code).map(|code| spaced_user_code(&code));
        Self {
            image: frame.link("", &link("/device/qr", code.as_deref())).href,
            code,
        }
    }

    /// For a page on the way to the device page.
    pub fn of_route(frame: &Frame, route: &str) -> Option<Self> {
        let query = Form::parse(
            route
                .strip_prefix("/device")?
                .trim_start_matches('?')
                .as_bytes(),
        )
        .ok()?;
        Some(Self::new(frame, query.all("user_code").next()))
    }
}

fn link(route: &str, code: Option<&str>) -> String {
    code.map_or(route.to_owned(), |code| {
        with_query(route, "user_code", code)
    })
}

/// A code as it is stored, whatever the case, spaces and dashes it was typed with (RFC 8628 §6.1).
/// People also paste it with its label, as in `Code: BCDF-GHJK`, or paste the whole link.
fn user_code(typed: &str) -> Option<String> {
    let letters = |text: &str| {
        let code: String = text.chars().filter(|c| c.is_alphanumeric()).collect();
        (code.len() == 8 && code.is_ascii()).then(|| code.to_ascii_uppercase())
    };
    let after_label = typed.rsplit([':', '=']).next()?;
    letters(after_label).or_else(|| letters(typed.split_whitespace().next_back()?))
}

/// Anyone can start a device request and pass its code or link to a victim (RFC 8628 §5.4).
pub fn warning() -> Notice {
    Tone::Warning.notice("Approve only what you started yourself").saying(
        "If someone sent you this code or link, stop: approving would let them act in your name.",
    )
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let typed = visit
        .query
        .all("user_code")
        .next()
        .unwrap_or(visit.field("user_code"));
    let (status, error) = match user_code(typed) {
        // Another site may fill the code in. Trying it would use up the person's guesses.
        _ if typed.is_empty() || visit.is_from_another_site() => (StatusCode::OK, None),
        None => (
            StatusCode::UNPROCESSABLE_ENTITY,
            Some("A code has eight letters.".to_owned()),
        ),
        Some(code) => match look_up(&visit, &person, &code).await {
            Ok(Some(request)) => return Ok(visit.redirect(&format!("/consent/{}", request.id))),
            Ok(None) => {
                let error = "No request has that code. Check it, or start again on your device.";
                (StatusCode::NOT_FOUND, Some(error.to_owned()))
            }
            Err(error) if error.code == Code::TooManyRequests => {
                (StatusCode::TOO_MANY_REQUESTS, Some(error.to_string()))
            }
            Err(error) => return Err(error),
        },
    };
    let frame = visit.frame();
    let handover = Handover::new(&frame, None);
    Ok(render(
        status,
        Leads::Here,
        &Device {
            frame,
            warning: warning(),
            typed: inert(typed),
            error,
            handover,
        },
    ))
}

async fn look_up(visit: &Visit, person: &Person, code: &str) -> Result<Option<Request>> {
    /// Held until a failure is counted, so that guesses sent together cannot outrun the count.
    static TURN: Mutex<()> = Mutex::const_new(());

    let app = &visit.app;
    let throttles = [
        Throttle::new(&format!("user code {}", person.id), 5, 900),
        Throttle::new(
            &format!("user code {}", throttle::network(visit.source)),
            50,
            900,
        ),
    ];
    let _turn = TURN.lock().await;
    throttle::check(&app.identity, &throttles).await?;
    let request = requests::find(&mut app.store.read().await?, By::UserCode(code)).await?;
    let request = request.filter(|request| request.person.is_none_or(|meant| meant == person.id));
    // The same wrong code again is a reload or a second press, and no new guess.
    let tried = [Throttle::new(
        &format!("user code {} {code}", person.id),
        1,
        900,
    )];
    if request.is_none() && throttle::check(&app.identity, &tried).await.is_ok() {
        throttle::count_failure(&app.identity, &throttles).await?;
        throttle::count_failure(&app.identity, &tried).await?;
    }
    Ok(request)
}

/// It only encodes the link, so it tells nobody whether a code exists.
pub async fn qr(visit: Visit) -> Result<Response> {
    let code = visit
        .query
        .all("user_code")
        .next()
        .and_then(user_code)
        .map(|code| spaced_user_code(&code));
    qr_image(&visit.app.config.url(&link("/device", code.as_deref())))
}

pub fn qr_image(text: &str) -> Result<Response> {
    let qr = QrCode::new(text).map_err(Error::internal)?;
    let image = qr.render::<svg::Color>().min_dimensions(200, 200).build();
    Ok(web::uncached(StatusCode::OK, "image/svg+xml", image))
}
