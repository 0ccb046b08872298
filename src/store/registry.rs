//! What the policy is made of: agents, services, types and signing keys.

use std::sync::Arc;

use super::changes::Stale;
use super::db::{Arg, Conn, Row, args, corrupt, records};
use super::{Result, Tx};
use crate::grant::policy::StoredKey;
use crate::grant::{Client, Policy};
use crate::terms::{Catalog, Type};

/// Types never change, so those that `known` has are not parsed again.
pub(super) async fn load(conn: &mut Conn, catalog: &Catalog, known: &Policy) -> Result<Policy> {
    let clients = records(conn.fetch("SELECT record FROM clients", Vec::new()).await?)?;
    let keys = "SELECT record FROM signing_keys ORDER BY signs_from, id";
    let keys = records(conn.fetch(keys, Vec::new()).await?)?;
    let ty = |row: &Row| {
        let digest = row.text(0)?;
        let current = || catalog.iter().find(|ty| ty.digest() == digest);
        match known.stored_type(digest).or_else(current) {
            Some(ty) => Ok(ty.clone()),
            None => Type::parse(row.text(1)?).map(Arc::new).map_err(corrupt),
        }
    };
    let types = conn
        .fetch("SELECT digest, source FROM types", Vec::new())
        .await?;
    let types = types.iter().map(ty).collect::<Result<_>>()?;
    Ok(Policy::new(
        clients,
        types,
        keys,
        super::strangers::terms(conn).await?,
        catalog,
    ))
}

impl Tx {
    /// Inserts or replaces a registration.
    pub fn put_client(&mut self, client: &Client) {
        self.write_client(client);
        self.invalidate(Stale::Policy);
    }

    pub(super) fn write_client(&mut self, client: &Client) {
        let sql = "INSERT INTO clients (id, record) VALUES ($1, $2)
                   ON CONFLICT (id) DO UPDATE SET record = excluded.record";
        self.execute(sql, args![client.id(), Arg::json(client)]);
    }

    pub fn insert_type(&mut self, ty: &Type) {
        let sql = "INSERT INTO types (digest, source) VALUES ($1, $2)";
        self.execute(sql, args![ty.digest(), ty.source()]);
        self.invalidate(Stale::Policy);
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
        self.invalidate(Stale::Policy);
    }
}
