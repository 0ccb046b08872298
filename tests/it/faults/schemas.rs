//! The two engines have one schema.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::sql::Sql;
use crate::support::World;

/// Each column with its type, and each index with its columns. Keys are left unnamed.
const SQLITE: &str = "
    SELECT t.name || '.' || c.name || ' ' || lower(c.type) || iif(c.\"notnull\", ' not null', '')
    FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'
    UNION ALL
    SELECT t.name || ' key (' || group_concat(c.name, ', ' ORDER BY c.pk) || ')'
    FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.pk > 0
    GROUP BY t.name
    UNION ALL
    SELECT t.name || iif(i.\"unique\", ' unique (', ' index (')
        || group_concat(c.name, ', ' ORDER BY c.seqno) || iif(i.partial, ') partial', ')')
    FROM sqlite_schema t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
    WHERE t.type = 'table' AND i.origin <> 'pk' GROUP BY i.name";

const POSTGRES: &str = "
    SELECT table_name || '.' || column_name || ' ' || replace(data_type, 'bigint', 'integer')
        || CASE is_nullable WHEN 'NO' THEN ' not null' ELSE '' END
    FROM information_schema.columns WHERE table_schema = current_schema()
    UNION ALL
    SELECT t.relname
        || CASE WHEN indisprimary THEN ' key (' WHEN indisunique THEN ' unique (' ELSE ' index (' END
        || (SELECT string_agg(attname, ', ' ORDER BY place)
            FROM unnest(indkey) WITH ORDINALITY AS k(number, place)
            JOIN pg_attribute ON attrelid = t.oid AND attnum = number)
        || CASE WHEN indpred IS NULL THEN ')' ELSE ') partial' END
    FROM pg_index JOIN pg_class t ON t.oid = indrelid
    WHERE t.relnamespace = current_schema()::regnamespace";

fn migrations(engine: &str) -> BTreeSet<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations");
    let files = std::fs::read_dir(folder.join(engine)).unwrap();
    files.map(|file| file.unwrap().path()).collect()
}

async fn describe(mut sql: Sql) -> BTreeSet<String> {
    let query = match sql {
        Sql::Sqlite(_) => SQLITE,
        Sql::Postgres(_) => POSTGRES,
    };
    let lines = sql.texts(query).await.into_iter();
    let is_ours = |line: &String| !line.starts_with("_sqlx") && !line.starts_with("sqlite_");
    lines.filter(is_ours).collect()
}

#[test]
fn both_engines_have_the_same_migrations() {
    let names = |engine| {
        let files = migrations(engine).into_iter();
        Vec::from_iter(files.map(|file| file.file_name().unwrap().to_owned()))
    };
    assert_eq!(names("sqlite"), names("postgres"));
}

/// The run on PostgreSQL is the one that compares the engines.
#[tokio::test]
async fn the_store_has_the_schema_that_the_sqlite_migrations_make() {
    let mut reference = Sql::connect("sqlite::memory:").await;
    for file in migrations("sqlite") {
        reference.run(&std::fs::read_to_string(file).unwrap()).await;
    }
    let world = World::new().await;
    let expected = describe(reference).await;
    let actual = describe(Sql::connect(&world.database.url).await).await;
    assert!(expected.contains("attempts unique (idempotency_digest) partial"));
    let differences: Vec<_> = expected.symmetric_difference(&actual).collect();
    assert!(differences.is_empty(), "{differences:#?}");
}
