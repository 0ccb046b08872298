//! A running server, and the agents, services and browsers that call it.

mod agent;
mod browser;
mod database;
mod entries;
mod reply;
mod service;
mod world;

pub use {
    agent::{Agent, CALLBACK, Held, VERIFIER},
    browser::{Browser, Form, Page},
    database::Database,
    entries::{booking, cases, eur, hotel, merged},
    reply::Reply,
    service::Service,
    world::{AIRLINE, CALENDAR, FILES, HOTELS, INNS, PASSWORD, SECRET, Setup, World},
};
