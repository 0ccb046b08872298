//! Who is calling: people, agents and services.

pub mod client;
pub mod holder;
pub mod password;
pub mod proof;
pub mod rate;
pub mod session;
pub mod stranger;
pub mod throttle;
