//! The requests that are measured. Each picks a grant and a token at random, and signs a new proof.

use std::rc::Rc;

use jiff::Timestamp;
use mandated::jose::{SigningKey, dpop};
use mandated::wire::{ACCESS_TOKEN, HANDOFF, TOKEN_EXCHANGE};
use serde_json::json;

use crate::HOTELS;
use crate::load::{Call, Calls, Post};
use crate::seed::{self, Holder, Holders, pick};

pub const INTROSPECTION: &str = "Introspection";

/// The five calls that have targets.
pub fn all(port: u16, holders: &Holders) -> Vec<(&'static str, Calls)> {
    let all = [
        (INTROSPECTION, introspect(holders)),
        ("Refresh", refresh(port, holders)),
        ("Narrowing", narrow(port, holders)),
        ("Handoff", hand_off(port, holders)),
        ("Gate attempt", gate("/gate/attempts", holders)),
    ];
    all.into_iter()
        .filter(|(name, _)| crate::is_wanted("BENCH_CALL", name))
        .collect()
}

fn each(holders: &Holders, call: impl Fn(&Holder) -> Call + 'static) -> Calls {
    let holders = holders.clone();
    Rc::new(move || call(pick(&holders)))
}

pub fn form(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish()
}

pub fn proof(key: &SigningKey, url: &str, access_token: Option<&str>) -> String {
    dpop::sign(
        key,
        &dpop::Request {
            method: "POST",
            url,
            access_token,
        },
        None,
        Timestamp::now(),
    )
    .unwrap()
}

pub fn token_request(port: u16, key: &SigningKey, body: String) -> Post<'static> {
    let proof = Some(proof(key, &format!("http://127.0.0.1:{port}/token"), None));
    Post {
        route: "/token",
        client: "booker",
        proof,
        body,
    }
}

pub fn introspection(token: &str) -> Post<'static> {
    Post {
        route: "/introspect",
        client: "hotels",
        proof: None,
        body: format!("token={token}"),
    }
}

pub fn introspect(holders: &Holders) -> Calls {
    each(holders, |holder| {
        introspection(pick(&holder.access).as_str()).expecting("200", &holder.delegation)
    })
}

pub fn refresh(port: u16, holders: &Holders) -> Calls {
    each(holders, move |holder| {
        let body = format!("grant_type=refresh_token&refresh_token={}", holder.refresh);
        token_request(port, &holder.key, body).expecting("200", &holder.delegation)
    })
}

fn exchange(
    port: u16,
    holders: &Holders,
    params: &[(&str, &str)],
    expected: &'static str,
) -> Calls {
    let fixed = form(
        &[
            params,
            &[
                ("grant_type", TOKEN_EXCHANGE),
                ("subject_token_type", ACCESS_TOKEN),
            ],
        ]
        .concat(),
    );
    each(holders, move |holder| {
        let body = format!("{fixed}&subject_token={}", pick(&holder.access));
        token_request(port, &holder.key, body).expecting("200", expected)
    })
}

pub fn narrow(port: u16, holders: &Holders) -> Calls {
    let details = json!([{"type": "hotel_booking", "max_nightly_price": {"currency": "EUR", "amount": "301"}}]);
    exchange(
        port,
        holders,
        &[("authorization_details", &details.to_string())],
        "\"301.00\"",
    )
}

pub fn hand_off(port: u16, holders: &Holders) -> Calls {
    let details = seed::handoff(0).to_string();
    let params = [
        ("requested_token_type", HANDOFF),
        ("delegate_to", "searcher"),
        ("authorization_details", &details),
    ];
    exchange(port, holders, &params, "\"N_A\"")
}

/// A booking, as an attempt or as a dry run.
pub fn gate(route: &'static str, holders: &Holders) -> Calls {
    match route {
        "/gate/check" => booking(route, holders, "200", "\"would_allow\":true"),
        _ => booking(route, holders, "201", "\"pending\""),
    }
}

/// A booking with a token that has been withdrawn.
pub fn refused(holders: &Holders) -> Calls {
    booking("/gate/attempts", holders, "403", "inactive_token")
}

fn booking(
    route: &'static str,
    holders: &Holders,
    status: &'static str,
    expected: &'static str,
) -> Calls {
    let (operation, url) = (seed::booking().to_string(), format!("{HOTELS}/bookings"));
    each(holders, move |holder| {
        let (token, key) = (pick(&holder.access), mandated::secret::text());
        let dpop =
            json!({"proof": proof(&holder.key, &url, Some(token)), "method": "POST", "url": url});
        let body = format!(
            r#"{{"token":"{token}","dpop":{dpop},"idempotency_key":"{key}","operation":{operation}}}"#
        );
        let post = Post {
            route,
            client: "hotels",
            proof: None,
            body,
        };
        post.expecting(status, expected)
    })
}
