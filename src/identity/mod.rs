//! Who is calling: people, agents and services.

pub mod admin_token;
pub mod client;
pub mod factors;
pub mod holder;
pub mod local;
pub mod passkey;
pub mod password;
pub mod proof;
pub mod rate;
pub mod recovery;
pub mod session;
pub mod stranger;
pub mod throttle;
pub mod totp;
pub mod upstream;
