//! Who may call the admin API.

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::app::{App, State};
use crate::error::{Code, Result};
use crate::identity::admin_token;
use crate::secret;

/// What the audit trail calls the holder of `token`, or `None` if it admits nobody.
async fn administrator(app: &App, token: &str) -> Result<Option<String>> {
    let digest = secret::digest(token);
    let mut configured = app.config.admin.iter().flat_map(|admin| &admin.tokens);
    let known = configured.find(|known| secret::same(&known.digest, &digest));
    if let Some(known) = known {
        return Ok(Some(format!("token:{}", known.name)));
    }
    if app.config.sign_in.upstream.is_none() {
        return Ok(None);
    }
    let person = admin_token::holder(&app.identity, token).await?;
    Ok(person.map(|person| format!("person:{}", person.id)))
}

/// Runs the request in its administrator's name, or refuses it before its body is read.
pub(super) async fn require(app: State, mut request: Request, next: Next) -> Result<Response> {
    let found = match bearer(request.headers()) {
        Some(token) => administrator(&app, token).await?,
        None => None,
    };
    let Some(name) = found else {
        let error =
            Code::InvalidToken.because("send an administrator's token as `Authorization: Bearer`");
        let challenge = HeaderValue::from_static("Bearer realm=\"mandated admin\"");
        return Ok(([(WWW_AUTHENTICATE, challenge)], error).into_response());
    };
    request.extensions_mut().insert(app.acting_as(&name));
    Ok(next.run(request).await)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let mut values = headers.get_all(AUTHORIZATION).into_iter();
    let value = values.next().filter(|_| values.next().is_none())?;
    let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
