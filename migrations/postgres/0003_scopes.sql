-- Format 2. Writes are ordered for each scope, and no longer by one revision of the whole store.

-- The revision of each grant, person or other scope that a transaction can name. No row means 0.
CREATE TABLE scopes (
    id TEXT COLLATE "C" PRIMARY KEY,
    revision BIGINT NOT NULL,
    -- The revision that the last commit expected to replace, or NULL if it expected none.
    previous BIGINT,
    -- For a grant: at least as many as it has used of its limit on delegations.
    delegations BIGINT
);

-- Each process counts its commits in one lane. The sums only grow, unless commits were lost.
CREATE TABLE commit_counters (
    lane BIGINT PRIMARY KEY,
    commits BIGINT NOT NULL,
    -- Those of the commits that changed a scope.
    changes BIGINT NOT NULL
);
INSERT INTO commit_counters (lane, commits, changes) SELECT 0, revision, 0 FROM state;

-- A process that knows only an older format stops answering. One of format 1 finds no `revision`.
ALTER TABLE state ADD COLUMN format BIGINT NOT NULL DEFAULT 2;
-- While this is set, servers answer 503. `mandated after-restore` clears it.
ALTER TABLE state ADD COLUMN halted_at BIGINT;
ALTER TABLE state DROP COLUMN revision;
ALTER TABLE state DROP COLUMN horizon;
DROP TABLE changes;

-- It changes with `record`, so that a node reads again only the registrations that changed.
ALTER TABLE clients ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;

ALTER TABLE attempts RENAME COLUMN slot TO idempotency_digest;
CREATE UNIQUE INDEX grants_by_root ON grants (root_id);
CREATE INDEX delegations_by_source ON delegations (source) WHERE source IS NOT NULL;

-- Used DPoP proofs and client assertions. PostgreSQL has a row for each in `proofs`, and SQLite
-- a row for each commit in `proof_log`.
ALTER TABLE proofs RENAME TO proof_log;
CREATE TABLE proofs (
    digest BIGINT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE INDEX proofs_to_forget ON proofs (expires_at);
INSERT INTO proofs (digest, expires_at)
    SELECT digest::BIGINT, until::BIGINT
    FROM proof_log, json_each(digests::JSON) AS generation (until, list), json_array_elements_text(list) AS digest
    ON CONFLICT DO NOTHING;
DELETE FROM proof_log;

-- Runs one statement of a transaction from inside the statement that commits its batch.
CREATE FUNCTION run_statement(statement TEXT, arguments TEXT) RETURNS BIGINT LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement USING arguments::JSONB;
    RETURN 1;
END
$$;
