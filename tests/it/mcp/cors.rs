//! Agents in a web page reach the endpoints that read no cookie, and nothing else.

use reqwest::Method;

use super::*;

async fn from_a_page(world: &World, method: Method, route: &str) -> Reply {
    let request = world.http.request(method, world.url(route));
    let request = request
        .header("origin", "https://app.example")
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization, dpop");
    Reply::of(request).await
}

#[tokio::test]
async fn a_page_of_any_origin_can_call_what_an_agent_needs_and_read_its_errors() {
    let world = open_world("").await;
    for (method, route) in [
        (Method::GET, "/.well-known/oauth-authorization-server"),
        (Method::GET, "/.well-known/openid-configuration"),
        (Method::GET, "/jwks"),
        (Method::GET, "/types"),
        (Method::GET, "/types/none"),
        (Method::GET, "/openapi.json"),
        (Method::POST, "/register"),
        (Method::POST, "/par"),
        (Method::POST, "/device_authorization"),
        (Method::POST, "/token"),
        (Method::POST, "/revoke"),
        (Method::POST, "/gate/check"),
        (Method::DELETE, "/delegations/none"),
        (Method::GET, "/delegations/none/receipt"),
    ] {
        let preflight = from_a_page(&world, Method::OPTIONS, route).await;
        assert_eq!(preflight.status, 204, "{route}");
        assert_eq!(
            preflight.header("access-control-allow-headers"),
            "authorization, *"
        );
        assert!(
            preflight
                .header("access-control-allow-methods")
                .contains(method.as_str())
        );
        for reply in [preflight, from_a_page(&world, method, route).await] {
            assert_eq!(reply.header("access-control-allow-origin"), "*", "{route}");
            assert_eq!(reply.header("access-control-expose-headers"), "*");
            assert_eq!(reply.header("access-control-allow-credentials"), "");
        }
    }
}

#[tokio::test]
async fn no_page_of_ours_and_no_endpoint_for_services_is_open_to_other_origins() {
    let world = open_world("").await;
    let link = link(&world.agent("desk"), &[]);
    let consent = Reply::of(world.http.get(&link)).await;
    let ours = [&link, consent.header("location")].map(|url| &url[world.issuer.len()..]);
    let others = [
        "/account",
        "/device",
        "/introspect",
        "/gate/attempts",
        "/backchannel",
    ];
    for route in ours.into_iter().chain(others) {
        for method in [Method::OPTIONS, Method::GET, Method::POST] {
            let reply = from_a_page(&world, method, route).await;
            let mut names = reply.headers.keys();
            assert!(
                !names.any(|name| name.as_str().starts_with("access-control-")),
                "{route}"
            );
        }
    }
}
