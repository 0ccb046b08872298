//! The parameters of a token exchange (RFC 8693), and which of the three exchanges they mean.

use super::ask;
use crate::app::App;
use crate::authority::exchange::{self, Delegate};
use crate::authority::issue::{Asked, Issued};
use crate::error::{Code, Result};
use crate::store::Transaction;
use crate::web::Form;
use crate::wire::{ACCESS_TOKEN, HANDOFF};

pub async fn grant(
    app: &App,
    transaction: Transaction<'_>,
    asked: Asked<'_>,
    form: &Form,
) -> Result<Issued> {
    let invalid = |why| Err(Code::InvalidRequest.because(why));
    if form
        .get("actor_token")?
        .or(form.get("actor_token_type")?)
        .is_some()
    {
        return invalid("`actor_token` is not used here; hand off with `delegate_to`".to_owned());
    }
    // A service's name is its `resource`, so `audience` can only say the same.
    let resource = asked.resource.or(form.all("audience").next());
    if form
        .all("audience")
        .any(|audience| Some(audience) != resource)
    {
        return Err(
            Code::InvalidTarget.because("a token is for one service; name it in `resource`")
        );
    }
    let asked = Asked { resource, ..asked };

    form.require("subject_token")?;
    let wanted = form.get("requested_token_type")?.unwrap_or(ACCESS_TOKEN);
    let key = ask::thumbprint(form, "delegate_jkt")?;
    if wanted != HANDOFF && (key.is_some() || form.get("delegate_to")?.is_some()) {
        return invalid(format!("a handoff needs `requested_token_type={HANDOFF}`"));
    }
    match (form.require("subject_token_type")?, wanted) {
        (ACCESS_TOKEN, ACCESS_TOKEN) => exchange::narrow(&app.authority, transaction, asked).await,
        (ACCESS_TOKEN, HANDOFF) => {
            let to = Delegate {
                agent: form.require("delegate_to")?,
                key,
            };
            exchange::hand_off(&app.authority, transaction, asked, to).await
        }
        (HANDOFF, ACCESS_TOKEN) => exchange::redeem(&app.authority, transaction, asked).await,
        (HANDOFF, HANDOFF) => invalid("redeem a handoff before handing it on".to_owned()),
        _ => invalid(format!(
            "the token types here are {ACCESS_TOKEN} and {HANDOFF}"
        )),
    }
}
