//! Many rows in few statements. The number of statements, not of rows, is what a commit costs.

use std::mem::take;

use sqlx::AssertSqlSafe;

use super::Result;
use super::db::{Arg, Conn};

/// SQLite prepares a statement for each power of two up to this.
const MOST_ROWS: usize = 64;
const FEW_ROWS: usize = 2;

/// `INSERT INTO {into} … {tail}`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Insert {
    /// First, so that new rows sort before the replacements that may follow them.
    pub tail: &'static str,
    pub into: &'static str,
}

impl Insert {
    /// For rows that are known to be new, which both engines insert faster.
    pub const fn of_new_rows(into: &'static str) -> Self {
        Self { into, tail: "" }
    }

    /// For SQLite. A failure rolls back the whole batch, so it need not be able to undo one statement.
    fn values(&self, rows: usize, columns: usize) -> String {
        let row = format!("({}?)", "?,".repeat(columns - 1));
        let more = format!(",{row}").repeat(rows - 1);
        let Self { into, tail } = self;
        format!("INSERT OR FAIL INTO {into} VALUES {row}{more} {tail};")
    }

    /// For PostgreSQL, which takes each column as an array.
    fn unnest(&self, columns: usize) -> String {
        let names: Vec<_> = (1..=columns).map(|n| format!("${n}")).collect();
        let Self { into, tail } = self;
        format!(
            "INSERT INTO {into} SELECT * FROM unnest({}) {tail}",
            names.join(",")
        )
    }
}

/// Rows to insert or replace, each with its key first. Of two with the same key, the later wins.
#[derive(Default)]
pub struct Rows(Vec<(&'static Insert, Vec<Arg>)>);

impl Rows {
    pub fn put(&mut self, table: &'static Insert, row: Vec<Arg>) {
        self.0.push((table, row));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn merge(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub async fn insert(self, conn: &mut Conn) -> Result<()> {
        let (sql, args) = self.insert_most(conn).await?;
        if !sql.is_empty() {
            conn.fetch(AssertSqlSafe(sql), args).await?;
        }
        Ok(())
    }

    pub async fn insert_and_commit(self, conn: &mut Conn) -> Result<()> {
        let (sql, args) = self.insert_most(conn).await?;
        conn.commit_after(sql, args).await
    }

    /// Each call to SQLite costs two thread switches, so its statements of few rows are left
    /// over, to be sent as one script. Scripts of every mix of sizes would be too many to keep prepared.
    async fn insert_most(self, conn: &mut Conn) -> Result<(String, Vec<Arg>)> {
        let (mut script, mut script_args) = (String::new(), Vec::new());
        for (table, mut rows) in self.by_table() {
            let columns = rows[0].len();
            if !conn.is_sqlite() {
                conn.fetch(AssertSqlSafe(table.unnest(columns)), transposed(rows))
                    .await?;
                continue;
            }
            if rows.len() > FEW_ROWS && script.contains(table.into) {
                // These may replace a row that is still in the script.
                conn.fetch(AssertSqlSafe(take(&mut script)), take(&mut script_args))
                    .await?;
            }
            while rows.len() > FEW_ROWS {
                let count = 1 << rows.len().min(MOST_ROWS).ilog2();
                let args = rows.drain(..count).flatten().collect();
                conn.fetch(AssertSqlSafe(table.values(count, columns)), args)
                    .await?;
            }
            if !rows.is_empty() {
                script += &table.values(rows.len(), columns);
                script_args.extend(rows.into_iter().flatten());
            }
        }
        Ok((script, script_args))
    }

    /// Each table's rows in order of key, and without those that a later one replaces.
    fn by_table(self) -> Vec<(&'static Insert, Vec<Vec<Arg>>)> {
        let mut tables: Vec<(&'static Insert, Vec<_>)> = Vec::new();
        for (table, row) in self.0.into_iter().rev() {
            match tables.iter_mut().find(|(own, _)| std::ptr::eq(*own, table)) {
                Some((_, rows)) => rows.push(row),
                None => tables.push((table, vec![row])),
            }
        }
        tables.sort_by_key(|(table, _)| *table);
        for (_, rows) in &mut tables {
            rows.sort_by(|a, b| a[0].cmp(&b[0]));
            rows.dedup_by(|earlier, later| earlier[0] == later[0]);
        }
        tables
    }
}

fn transposed(rows: Vec<Vec<Arg>>) -> Vec<Arg> {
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
