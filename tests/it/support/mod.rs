//! A running server, and the agents, services and browsers that call it.

#![allow(dead_code, reason = "some helpers wait for their first test")]

mod agent;
mod browser;
mod database;
mod entries;
mod reply;
mod service;
mod world;

#[allow(unused_imports, reason = "some helpers wait for their first test")]
pub use {
    agent::{Agent, CALLBACK, Held, VERIFIER},
    browser::{Browser, Form, Page},
    database::Database,
    entries::{booking, cases, eur, hotel, merged},
    reply::Reply,
    service::Service,
    world::{AIRLINE, CALENDAR, FILES, HOTELS, INNS, PASSWORD, SECRET, Setup, World},
};
