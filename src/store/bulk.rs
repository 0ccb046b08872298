//! Many rows in one statement. The number of statements, not of rows, is what a commit costs.

use sqlx::AssertSqlSafe;

use super::Result;
use super::db::{Arg, Conn};

/// SQLite prepares a statement for each power of two up to this.
const MOST_ROWS: usize = 64;

/// `INSERT INTO {into} … {tail}`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Insert {
    /// First, so that new rows sort before the replacements that may follow them.
    pub tail: &'static str,
    pub into: &'static str,
}

impl Insert {
    /// The same for rows that are known to be new, which both engines insert faster.
    pub const fn of_new_rows(&self) -> Self {
        Self { tail: "", ..*self }
    }

    /// Inserts `rows`, no two of which have the same key.
    pub async fn run(&self, conn: &mut Conn, mut rows: Vec<Vec<Arg>>) -> Result<()> {
        let Self { into, tail } = self;
        while let Some(first) = rows.first() {
            let (source, args) = if conn.is_sqlite() {
                let row = format!("({}?)", "?,".repeat(first.len() - 1));
                let count = 1 << rows.len().min(MOST_ROWS).ilog2();
                let values = vec![row; count].join(",");
                (
                    format!("VALUES {values}"),
                    rows.drain(..count).flatten().collect(),
                )
            } else {
                let names: Vec<_> = (1..=first.len()).map(|n| format!("${n}")).collect();
                let source = format!("SELECT * FROM unnest({})", names.join(","));
                (source, columns(std::mem::take(&mut rows)))
            };
            // A failure rolls back the whole batch, so SQLite need not be able to undo one statement.
            let verb = if conn.is_sqlite() {
                "INSERT OR FAIL"
            } else {
                "INSERT"
            };
            let sql = AssertSqlSafe(format!("{verb} INTO {into} {source} {tail}"));
            conn.fetch(sql, args).await?;
        }
        Ok(())
    }
}

fn columns(rows: Vec<Vec<Arg>>) -> Vec<Arg> {
    let empty = |value: &Arg| match value {
        Arg::Int(_) => Arg::Ints(Vec::new()),
        _ => Arg::Texts(Vec::new()),
    };
    let mut columns: Vec<_> = rows.first().into_iter().flatten().map(empty).collect();
    for row in rows {
        for pair in columns.iter_mut().zip(row) {
            match pair {
                (Arg::Ints(column), Arg::Int(value)) => column.push(value),
                (Arg::Texts(column), Arg::Text(value)) => column.push(value),
                _ => unreachable!("one function makes all the rows of a table"),
            }
        }
    }
    columns
}
