//! Which network each stranger came from, for as long as no person has approved it.

use super::db::{Arg, args};
use super::{Read, Result, Tx};

/// The oldest unapproved stranger of the network that has the most, if that is more than `own` has.
pub async fn crowding(db: &mut impl Read, own: &str) -> Result<Option<String>> {
    let sql = "SELECT s.id FROM strangers s
               JOIN (SELECT network, COUNT(*) AS places FROM strangers GROUP BY network) n ON n.network = s.network
               WHERE n.places > (SELECT COUNT(*) FROM strangers WHERE network = $1)
               ORDER BY n.places DESC, s.needed_until LIMIT 1";
    db.fetch(sql, args![own])
        .await?
        .first()
        .map(|row| row.parsed(0))
        .transpose()
}

impl Tx {
    /// `network` is a digest, or `None` once the stranger has been approved.
    pub fn set_stranger_network(&mut self, id: &str, network: Option<&str>) {
        let sql = "UPDATE strangers SET network = $2 WHERE id = $1";
        self.execute(sql, args![id, Arg::maybe(network)]);
    }
}
