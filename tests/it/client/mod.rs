//! The client library against the real server, and the programs that are built on it.

mod agent;
mod consent;
mod demo;
mod examples;
mod guard;
mod permit;
mod shop;
