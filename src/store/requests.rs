//! Requests for consent, from their arrival until a while after they end.

use jiff::Timestamp;

use super::commit::{Merge, Table};
use super::db::{Arg, args};
use super::delegations::{freeze, thaw};
use super::{Read, Result, Scope, Store, Tx};
use crate::grant::request::Stage;
use crate::grant::{PersonId, Request};
use crate::secret;

static REQUESTS: Table = Table {
    name: "requests",
    columns: "id, handle, code, user_code, inbox, expires_at, record, entries",
    on_conflict: "",
    merge: Merge::Replace,
};

/// The ways to name a request.
#[derive(Debug, Clone, Copy)]
pub enum By<'a> {
    Id(&'a str),
    /// The secret part of a `request_uri`, a `device_code` or an `auth_req_id`.
    Handle(&'a str),
    Code(&'a str),
    UserCode(&'a str),
}

macro_rules! select {
    ($condition:literal) => {
        concat!(
            "SELECT record, entries, id FROM requests WHERE ",
            $condition
        )
    };
}

impl By<'_> {
    fn query(self) -> (&'static str, Vec<Arg>) {
        let (sql, value) = match self {
            By::Id(id) => (select!("id = $1"), id.to_owned()),
            By::Handle(handle) => (select!("handle = $1"), secret::digest(handle)),
            By::Code(code) => (select!("code = $1"), secret::digest(code)),
            By::UserCode(code) => (select!("user_code = $1"), code.to_owned()),
        };
        (sql, args![value])
    }
}

/// The scope in which the request `id` is answered, polled and redeemed.
pub fn scope(id: &str) -> Scope {
    Scope::named(&format!("request {id}"))
}

impl Store {
    /// `None` if there is no such request.
    pub async fn scope_of_request(&self, by: By<'_>) -> Result<Option<Scope>> {
        let (sql, args) = by.query();
        let found = self
            .node
            .shared
            .pool
            .query(sql, args, |row| Ok(scope(row.text(2)?)));
        Ok(found.await?.pop())
    }
}

pub async fn find(db: &mut impl Read, by: By<'_>) -> Result<Option<Request>> {
    let (sql, args) = by.query();
    Ok(fetch(db, sql, args).await?.pop())
}

/// What waits in a person's inbox, oldest first.
pub async fn waiting(db: &mut impl Read, person: PersonId, now: Timestamp) -> Result<Vec<Request>> {
    let sql = select!("inbox = $1 AND expires_at > $2 ORDER BY expires_at, id");
    fetch(db, sql, args![Arg::text(person), now]).await
}

async fn fetch(db: &mut impl Read, sql: &'static str, args: Vec<Arg>) -> Result<Vec<Request>> {
    let rows = db.fetch(sql, args).await?;
    let policy = db.policy();
    rows.iter()
        .map(|row| {
            Ok(Request {
                entries: thaw(row.json(1)?, policy)?,
                ..row.json(0)?
            })
        })
        .collect()
}

fn inbox(request: &Request) -> Arg {
    Arg::maybe(
        request
            .person
            .filter(|_| request.in_inbox && request.stage == Stage::Waiting),
    )
}

impl Tx {
    /// `code` is the authorization code that the request will have if it is approved.
    pub fn insert_request(&mut self, request: &Request, handle: Option<&str>, code: Option<&str>) {
        let row = args![
            request.id.as_str(),
            Arg::maybe(handle.map(secret::digest)),
            Arg::maybe(code.map(secret::digest)),
            Arg::maybe(request.user_code()),
            inbox(request),
            request.expires_at,
            Arg::json(request),
            Arg::json(&freeze(&request.entries)),
        ];
        self.put(&REQUESTS, row);
    }

    /// Everything but its entries, which are frozen.
    pub fn update_request(&mut self, request: &Request) {
        let sql = "UPDATE requests SET inbox = $2, expires_at = $3, record = $4 WHERE id = $1";
        let id = request.id.as_str();
        self.execute(
            sql,
            args![id, inbox(request), request.expires_at, Arg::json(request)],
        );
    }
}
