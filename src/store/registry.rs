//! What the policy is made of: agents, services, types and signing keys.

use std::sync::Arc;

use foldhash::HashMap;

use super::db::{Arg, Conn, Row, args};
use super::scope::Revision;
use super::{Result, Scope, Tx};
use crate::grant::policy::{Parts, PolicyRevision, StoredKey};
use crate::grant::{Client, Policy};
use crate::terms::{Catalog, Type};

/// The reader's copy of the policy. Anyone can make it stale by registering, so a reload parses only
/// the rows that have changed.
pub(super) struct PolicyCache {
    policy: Option<Arc<Policy>>,
    empty: Arc<Policy>,
    catalog: Arc<Catalog>,
    /// Each registration with its row's revision. `None` if it is unreadable.
    clients: HashMap<String, (i64, Option<Client>)>,
}

impl PolicyCache {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self {
            policy: None,
            empty: Arc::new(Policy::new(Parts::empty(catalog.clone()))),
            catalog,
            clients: HashMap::default(),
        }
    }

    pub fn get(&self) -> &Arc<Policy> {
        self.policy.as_ref().unwrap_or(&self.empty)
    }

    /// Loads the policy, unless the copy is of these revisions of its two scopes. What is loaded
    /// may be newer than they are, which only makes the next round load it again.
    pub async fn refresh(
        &mut self,
        conn: &mut Conn,
        operator: Revision,
        strangers: Revision,
    ) -> Result<()> {
        let revision = PolicyRevision {
            operator: operator.0,
            strangers: strangers.0,
        };
        if self
            .policy
            .as_ref()
            .is_some_and(|policy| policy.revision() == revision)
        {
            return Ok(());
        }
        let sql = "SELECT 'client', id, revision, NULL FROM clients
                   UNION ALL SELECT 'type', digest, 0, source FROM types
                   UNION ALL SELECT 'key', id, signs_from, record FROM signing_keys
                   UNION ALL SELECT 'strangers', '', 0, record FROM stranger_terms ORDER BY 3, 2";
        let rows = conn.fetch(sql, Vec::new()).await?;
        let mut parts = Parts {
            revision,
            ..Parts::empty(self.catalog.clone())
        };
        let (mut clients, mut changed) = (HashMap::default(), Vec::new());
        for row in &rows {
            let id = row.text(1)?;
            match row.text(0)? {
                "client" => match self.clients.get(id) {
                    Some(known) if known.0 == row.int(2)? && known.1.is_some() => {
                        drop(clients.insert(id.to_owned(), known.clone()))
                    }
                    _ => changed.push(id),
                },
                "type" => parts
                    .types
                    .extend(readable("type", id, self.stored_type(id, row))),
                "key" => parts.keys.extend(readable("signing key", id, row.json(3))),
                _ => parts.strangers = readable("terms for strangers", id, row.json(3)),
            }
        }
        if !changed.is_empty() {
            let sql = "SELECT id, revision, record FROM clients WHERE id IN LIST($1)";
            for row in conn.fetch(sql, vec![Arg::list(changed)]).await? {
                let id = row.text(0)?;
                clients.insert(
                    id.to_owned(),
                    (row.int(1)?, readable("registration", id, row.json(2))),
                );
            }
        }
        for (id, (_, client)) in &clients {
            match client {
                Some(client) => parts.clients.push(client.clone()),
                None => parts.unreadable.push(id.clone()),
            }
        }
        (self.clients, self.policy) = (clients, Some(Arc::new(Policy::new(parts))));
        Ok(())
    }

    /// A digest always names the same text, so no type is parsed twice.
    fn stored_type(&self, digest: &str, row: &Row) -> Result<Arc<Type>> {
        let current = || self.catalog.iter().find(|ty| ty.digest() == digest);
        match self.get().stored_type(digest).or_else(current) {
            Some(ty) => Ok(ty.clone()),
            None => Type::restore(row.text(3)?)
                .map(Arc::new)
                .map_err(super::db::corrupt),
        }
    }
}

/// An unreadable row is left out of the policy, and so fails only the requests that need it.
fn readable<T>(what: &str, id: &str, read: Result<T>) -> Option<T> {
    read.inspect_err(|error| tracing::error!(what, id, %error, "left out of the policy"))
        .ok()
}

impl Tx {
    /// Inserts or replaces a registration.
    pub fn put_client(&mut self, client: &Client) {
        self.write_client(client);
        if client.is_stranger() {
            self.touch(Scope::Strangers);
        }
        self.touch(Scope::Policy);
    }

    pub(super) fn write_client(&mut self, client: &Client) {
        let sql = "INSERT INTO clients (id, revision, record) VALUES ($1, $2, $3)
                   ON CONFLICT (id) DO UPDATE SET revision = excluded.revision, record = excluded.record";
        self.execute(
            sql,
            args![client.id(), Revision::generate(), Arg::json(client)],
        );
    }

    pub fn insert_type(&mut self, ty: &Type) {
        let sql = "INSERT INTO types (digest, source) VALUES ($1, $2)
                   ON CONFLICT (digest) DO UPDATE SET source = excluded.source";
        self.execute(sql, args![ty.digest(), ty.source()]);
        self.touch(Scope::Policy);
    }

    pub fn insert_key(&mut self, key: &StoredKey) {
        let sql = "INSERT INTO signing_keys (id, signs_from, record) VALUES ($1, $2, $3)";
        self.execute(
            sql,
            args![
                Arg::text(key.public.thumbprint()),
                key.signs_from,
                Arg::json(key)
            ],
        );
        self.touch(Scope::Policy);
    }
}
