-- Times are seconds since 1970. `record` is JSON; the columns beside it are what queries search by.

-- One row. Every write raises `revision` first, which orders all writes, on all nodes.
CREATE TABLE state (
    id INTEGER NOT NULL PRIMARY KEY,
    revision INTEGER NOT NULL,
    -- `changes` is complete for the revisions after this one.
    horizon INTEGER NOT NULL,
    restored_at INTEGER
);
INSERT INTO state (id, revision, horizon) VALUES (1, 0, 0);

-- What each revision made stale, for the caches of every process.
CREATE TABLE changes (
    revision INTEGER NOT NULL PRIMARY KEY,
    stale TEXT NOT NULL
);

CREATE TABLE clients (
    id TEXT NOT NULL PRIMARY KEY,
    record TEXT NOT NULL
);

-- What the operator allows self-registered agents. With no row, there are none.
CREATE TABLE stranger_terms (
    id INTEGER NOT NULL PRIMARY KEY,
    record TEXT NOT NULL
);

-- The self-registered `clients` that count towards the cap.
CREATE TABLE strangers (
    id TEXT NOT NULL PRIMARY KEY,
    -- After this, a newcomer may take its place.
    needed_until INTEGER NOT NULL,
    forget_at INTEGER NOT NULL,
    -- After this, its metadata document is fetched again.
    fresh_until INTEGER
);
CREATE INDEX strangers_by_need ON strangers (needed_until);
CREATE INDEX strangers_to_forget ON strangers (forget_at);

CREATE TABLE types (
    digest TEXT NOT NULL PRIMARY KEY,
    source TEXT NOT NULL
);

CREATE TABLE signing_keys (
    id TEXT NOT NULL PRIMARY KEY,
    signs_from INTEGER NOT NULL,
    record TEXT NOT NULL
);

CREATE TABLE people (
    id TEXT NOT NULL PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    password TEXT,
    ceilings TEXT,
    created_at INTEGER NOT NULL,
    disabled_at INTEGER
) WITHOUT ROWID;

CREATE TABLE mutes (
    person_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    PRIMARY KEY (person_id, agent_id)
);

CREATE TABLE sessions (
    digest TEXT NOT NULL PRIMARY KEY,
    person_id TEXT NOT NULL,
    signed_in_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE throttles (
    subject TEXT NOT NULL PRIMARY KEY,
    failures INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);
CREATE INDEX throttles_by_expiry ON throttles (expires_at);

CREATE TABLE requests (
    id TEXT NOT NULL PRIMARY KEY,
    -- Digests of the request_uri, device_code or auth_req_id, and of the authorization code.
    handle TEXT UNIQUE,
    code TEXT UNIQUE,
    user_code TEXT UNIQUE,
    -- The person in whose inbox it waits.
    inbox TEXT,
    expires_at INTEGER NOT NULL,
    record TEXT NOT NULL,
    entries TEXT NOT NULL
);
CREATE INDEX requests_by_inbox ON requests (inbox) WHERE inbox IS NOT NULL;
CREATE INDEX requests_by_expiry ON requests (expires_at);

CREATE TABLE grants (
    id TEXT NOT NULL PRIMARY KEY,
    person_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    root_id TEXT NOT NULL,
    record TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX grants_by_person ON grants (person_id, id);

CREATE TABLE versions (
    grant_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    hash TEXT NOT NULL,
    approved_at INTEGER NOT NULL,
    entries TEXT NOT NULL,
    PRIMARY KEY (grant_id, number)
);

CREATE TABLE delegations (
    id TEXT NOT NULL PRIMARY KEY,
    -- Ids from the root down, joined by "/". A branch is one range of paths, here and below.
    path TEXT NOT NULL,
    -- Agent ids, each with a space on both sides.
    actors TEXT NOT NULL,
    source TEXT,
    live_until INTEGER NOT NULL,
    forget_at INTEGER,
    withdrawn TEXT,
    record TEXT NOT NULL
);
CREATE INDEX delegations_by_path ON delegations (path);
CREATE INDEX roots_by_expiry ON delegations (live_until) WHERE path = id;
CREATE INDEX delegations_to_forget ON delegations (forget_at) WHERE forget_at IS NOT NULL;

CREATE TABLE ledgers (
    delegation_id TEXT NOT NULL PRIMARY KEY,
    record TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE tokens (
    id TEXT NOT NULL PRIMARY KEY,
    -- Only on client-credentials tokens, which belong to no delegation.
    client_id TEXT,
    expires_at INTEGER NOT NULL,
    record TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX tokens_by_client ON tokens (client_id) WHERE client_id IS NOT NULL;
CREATE INDEX tokens_by_expiry ON tokens (expires_at);

-- The DPoP proofs and client assertions that each revision used up.
CREATE TABLE proofs (
    revision INTEGER NOT NULL PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    digests TEXT NOT NULL
);
CREATE INDEX proofs_by_expiry ON proofs (expires_at);

CREATE TABLE attempts (
    id TEXT NOT NULL PRIMARY KEY,
    path TEXT NOT NULL,
    slot TEXT,
    -- The service that still owes an outcome.
    owed_by TEXT,
    -- When it reads, or began to read, as unknown.
    unknown_from INTEGER,
    state TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX attempts_by_path ON attempts (path);
CREATE UNIQUE INDEX attempts_by_slot ON attempts (slot) WHERE slot IS NOT NULL;
CREATE INDEX attempts_owed ON attempts (owed_by, id) WHERE owed_by IS NOT NULL;
CREATE INDEX attempts_pending ON attempts (unknown_from) WHERE state = 'pending';

CREATE TABLE approvals (
    id TEXT NOT NULL PRIMARY KEY,
    path TEXT NOT NULL,
    binding TEXT NOT NULL,
    inbox TEXT,
    expires_at INTEGER NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX approvals_by_path ON approvals (path);
CREATE INDEX approvals_by_binding ON approvals (binding);
CREATE INDEX approvals_by_inbox ON approvals (inbox, expires_at) WHERE inbox IS NOT NULL;

CREATE TABLE refusals (
    id TEXT NOT NULL PRIMARY KEY,
    path TEXT NOT NULL,
    times INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX refusals_by_path ON refusals (path);

CREATE TABLE events (
    id TEXT NOT NULL PRIMARY KEY,
    at INTEGER NOT NULL,
    record TEXT NOT NULL
) WITHOUT ROWID;

-- Webhook messages that are not yet delivered.
CREATE TABLE outbox (
    id TEXT NOT NULL PRIMARY KEY,
    due_at INTEGER NOT NULL,
    tries INTEGER NOT NULL,
    event TEXT NOT NULL
);
CREATE INDEX outbox_by_due ON outbox (due_at);
