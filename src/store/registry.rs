//! What the policy is made of: agents, services, types and signing keys.

use std::sync::Arc;

use foldhash::HashMap;

use super::db::{Arg, Conn, Row, args};
use super::scope::Revision;
use super::{Read, Result, Scope, Tx};
use crate::grant::policy::{Parts, PolicyRevision, StoredKey};
use crate::grant::{Client, Policy};
use crate::terms::{Catalog, Type};

/// The reader's copy of the policy. Anyone can make it stale by registering, so a reload parses only
/// the rows that have changed.
pub(super) struct PolicyCache {
    policy: Option<Arc<Policy>>,
    empty: Arc<Policy>,
    /// The built-in types and those of the configuration file.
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
                   UNION ALL SELECT 'added', name, 0, digest FROM added_types
                   UNION ALL SELECT 'key', id, signs_from, record FROM signing_keys
                   UNION ALL SELECT 'strangers', '', 0, record FROM stranger_terms ORDER BY 3, 2";
        let rows = conn.fetch(sql, Vec::new()).await?;
        let mut parts = Parts {
            revision,
            ..Parts::empty(self.catalog.clone())
        };
        let (mut clients, mut changed) = (HashMap::default(), Vec::new());
        let mut added = Vec::new();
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
                "added" => added.push(row.text(3)?),
                "key" => parts.keys.extend(readable("signing key", id, row.json(3))),
                _ => parts.strangers = readable("terms for strangers", id, row.json(3)),
            }
        }
        parts.catalog = self.catalog_with(&added, &parts.types);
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

    /// The file's catalog, with those of the `stored` types whose digests are `added`. The file wins
    /// where both have a name. The result is the same `Arc` as before, unless it differs.
    fn catalog_with(&self, added: &[&str], stored: &[Arc<Type>]) -> Arc<Catalog> {
        let mut catalog = Catalog::clone(&self.catalog);
        for ty in stored.iter().filter(|ty| added.contains(&ty.digest())) {
            if self.catalog.has_room_for(ty.name()) {
                catalog.put(ty.clone());
            }
        }
        let before = self.get().catalog();
        let is_same = catalog
            .iter()
            .map(|ty| ty.digest())
            .eq(before.iter().map(|ty| ty.digest()));
        if is_same {
            before.clone()
        } else {
            Arc::new(catalog)
        }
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

    /// Makes `ty` the type that new entries of its name are made under.
    pub fn add_type(&mut self, ty: &Type) {
        self.insert_type(ty);
        let sql = "INSERT INTO added_types (name, digest) VALUES ($1, $2)
                   ON CONFLICT (name) DO UPDATE SET digest = excluded.digest";
        self.execute(sql, args![ty.name(), ty.digest()]);
    }

    /// Returns whether a type of this name had been added. Its text stays, for the entries that have it.
    pub async fn remove_type(&mut self, name: &str) -> Result<bool> {
        let found = self
            .fetch("SELECT name FROM added_types WHERE name = $1", args![name])
            .await?;
        self.execute("DELETE FROM added_types WHERE name = $1", args![name]);
        self.touch(Scope::Policy);
        Ok(!found.is_empty())
    }

    pub fn put_key(&mut self, key: &StoredKey) {
        let sql = "INSERT INTO signing_keys (id, signs_from, record) VALUES ($1, $2, $3)
                   ON CONFLICT (id) DO UPDATE SET record = excluded.record";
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
