//! A form that was posted, kept so that its page can show it again.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Identity;
use crate::error::Result;
use crate::grant::PersonId;
use crate::store::tickets::{self, Ticket};

#[derive(Serialize, Deserialize)]
struct Parked<F>(F);

impl<F: Serialize + DeserializeOwned> Ticket for Parked<F> {
    const KIND: &str = "parked form";
    const LIFE: i64 = 3600;
}

/// Keeps `form` in place of any that `person` parked earlier for the same `subject`.
pub async fn park<F: Serialize + DeserializeOwned>(
    identity: &Identity,
    person: PersonId,
    subject: &str,
    form: F,
) -> Result<()> {
    let (key, now) = (key(person, subject), identity.clock.now());
    Ok(identity
        .store
        .write(|tx| tx.put_ticket(&key, Some(person), &Parked(form), now))
        .await?)
}

pub async fn find<F: Serialize + DeserializeOwned>(
    identity: &Identity,
    person: PersonId,
    subject: &str,
) -> Result<Option<F>> {
    let (mut db, now) = (identity.store.read().await?, identity.clock.now());
    let parked = tickets::get(&mut db, &key(person, subject), now).await?;
    Ok(parked.map(|Parked(form)| form))
}

fn key(person: PersonId, subject: &str) -> String {
    format!("{person} {subject}")
}
