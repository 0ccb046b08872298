//! `oauth-as` with its memory store, as fast as it ships. Arguments: the port and the clients' secret.

use std::sync::Arc;

use axum::serve::ListenerExt;
use oauth_as::client::{Client, ClientAuth, ClientId};
use oauth_as::grant::GrantType;
use oauth_as::http::ServiceBuilder;
use oauth_as::scope::ScopeSet;
use oauth_as::server::{AuthorizationServer, ResourceServerRegistration, ServerConfig};
use oauth_as::store::MemoryStorage;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, port, secret] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: oauth-as-peer PORT SECRET".into());
    };
    let issuer = format!("http://127.0.0.1:{port}");
    let mut config = ServerConfig::new(&issuer, format!("{issuer}/device"));
    config.authorization_details_types_supported = Some(vec!["hotel_booking".into()]);
    let hotels = ResourceServerRegistration::new(ClientId::new("hotels"), ["https://hotels.example"]);
    config.resource_servers = Some([hotels].into());

    let server = Arc::new(AuthorizationServer::new(config, MemoryStorage::new()));
    let scopes = ScopeSet::from_tokens(["hotels"])?;
    for id in ["booker", "hotels"] {
        let client = Client {
            client_id: ClientId::new(id),
            auth: ClientAuth::ConfidentialSecret { secret: secret.clone() },
            grant_types: vec![GrantType::ClientCredentials],
            redirect_uris: Vec::new(),
            allowed_scopes: scopes.clone(),
            default_scopes: scopes.clone(),
            name: None,
            registration: None,
        };
        server.register_client(client).await?;
    }
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, axum::Router::from(ServiceBuilder::new(server).build()?)).await?)
}
