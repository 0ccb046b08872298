//! The values of unique facts that effects have had, such as the invoices that were paid.
//!
//! They span a person's grants, so they belong to the person's scope. A failure frees a value with
//! no write here, since the query looks at the attempt's state.

use super::db::{Arg, args};
use super::{Read, Result, Tx};
use crate::grant::AttemptId;

/// Those of `digests` that belong to an effect which has not failed.
pub async fn taken(db: &mut impl Read, digests: &[String]) -> Result<Vec<String>> {
    let sql =
        "SELECT DISTINCT u.digest FROM unique_facts u LEFT JOIN attempts a ON a.id = u.attempt_id
               WHERE u.digest IN LIST($1) AND (a.state IS NULL OR a.state <> 'failed')";
    let rows = db.fetch(sql, vec![Arg::list(digests)]).await?;
    rows.iter().map(|row| row.parsed(0)).collect()
}

impl Tx {
    /// The transaction has included the person's scope, and then found that none of these is taken.
    pub fn take_unique_facts(&mut self, attempt: AttemptId, digests: &[String]) {
        for digest in digests {
            let sql = "INSERT INTO unique_facts (digest, attempt_id) VALUES ($1, $2)";
            self.execute(sql, args![digest.as_str(), Arg::text(attempt)]);
        }
    }
}
