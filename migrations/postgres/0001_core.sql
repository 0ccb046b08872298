-- Times are seconds since 1970. `record` is JSON; the columns beside it are what queries search by.

-- One row. Every write raises `revision` first, which orders all writes, on all nodes.
CREATE TABLE state (
    id BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL,
    -- `changes` is complete for the revisions after this one.
    horizon BIGINT NOT NULL,
    restored_at BIGINT
);
INSERT INTO state (id, revision, horizon) VALUES (1, 0, 0);

-- What each revision made stale, for the caches of every process.
CREATE TABLE changes (
    revision BIGINT PRIMARY KEY,
    stale TEXT NOT NULL
);

CREATE TABLE clients (
    id TEXT COLLATE "C" PRIMARY KEY,
    record TEXT NOT NULL
);

-- What the operator allows self-registered agents. With no row, there are none.
CREATE TABLE stranger_terms (
    id BIGINT PRIMARY KEY,
    record TEXT NOT NULL
);

-- The self-registered `clients` that count towards the cap.
CREATE TABLE strangers (
    id TEXT COLLATE "C" PRIMARY KEY,
    -- After this, a newcomer may take its place.
    needed_until BIGINT NOT NULL,
    forget_at BIGINT NOT NULL,
    -- After this, its metadata document is fetched again.
    fresh_until BIGINT
);
CREATE INDEX strangers_by_need ON strangers (needed_until);
CREATE INDEX strangers_to_forget ON strangers (forget_at);

CREATE TABLE types (
    digest TEXT COLLATE "C" PRIMARY KEY,
    source TEXT NOT NULL
);

CREATE TABLE signing_keys (
    id TEXT COLLATE "C" PRIMARY KEY,
    signs_from BIGINT NOT NULL,
    record TEXT NOT NULL
);

CREATE TABLE people (
    id TEXT COLLATE "C" PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL UNIQUE,
    password TEXT,
    ceilings TEXT,
    created_at BIGINT NOT NULL,
    disabled_at BIGINT
);

CREATE TABLE mutes (
    person_id TEXT COLLATE "C" NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (person_id, agent_id)
);

CREATE TABLE sessions (
    digest TEXT COLLATE "C" PRIMARY KEY,
    person_id TEXT COLLATE "C" NOT NULL,
    signed_in_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE throttles (
    subject TEXT COLLATE "C" PRIMARY KEY,
    failures BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX throttles_by_expiry ON throttles (expires_at);

CREATE TABLE requests (
    id TEXT COLLATE "C" PRIMARY KEY,
    -- Digests of the request_uri, device_code or auth_req_id, and of the authorization code.
    handle TEXT COLLATE "C" UNIQUE,
    code TEXT COLLATE "C" UNIQUE,
    user_code TEXT COLLATE "C" UNIQUE,
    -- The person in whose inbox it waits.
    inbox TEXT COLLATE "C",
    expires_at BIGINT NOT NULL,
    record TEXT NOT NULL,
    entries TEXT NOT NULL
);
CREATE INDEX requests_by_inbox ON requests (inbox) WHERE inbox IS NOT NULL;
CREATE INDEX requests_by_expiry ON requests (expires_at);

CREATE TABLE grants (
    id TEXT COLLATE "C" PRIMARY KEY,
    person_id TEXT COLLATE "C" NOT NULL,
    agent_id TEXT COLLATE "C" NOT NULL,
    root_id TEXT COLLATE "C" NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX grants_by_person ON grants (person_id, id);

CREATE TABLE versions (
    grant_id TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    hash TEXT NOT NULL,
    approved_at BIGINT NOT NULL,
    entries TEXT NOT NULL,
    PRIMARY KEY (grant_id, number)
);

CREATE TABLE delegations (
    id TEXT COLLATE "C" PRIMARY KEY,
    -- Ids from the root down, joined by "/". A branch is one range of paths, here and below.
    path TEXT COLLATE "C" NOT NULL,
    -- Agent ids, each with a space on both sides.
    actors TEXT NOT NULL,
    source TEXT COLLATE "C",
    live_until BIGINT NOT NULL,
    forget_at BIGINT,
    withdrawn TEXT,
    record TEXT NOT NULL
);
CREATE INDEX delegations_by_path ON delegations (path);
CREATE INDEX roots_by_expiry ON delegations (live_until) WHERE path = id;
CREATE INDEX delegations_to_forget ON delegations (forget_at) WHERE forget_at IS NOT NULL;

CREATE TABLE ledgers (
    delegation_id TEXT COLLATE "C" PRIMARY KEY,
    record TEXT NOT NULL
);

CREATE TABLE tokens (
    id TEXT COLLATE "C" PRIMARY KEY,
    -- Only on client-credentials tokens, which belong to no delegation.
    client_id TEXT COLLATE "C",
    expires_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX tokens_by_client ON tokens (client_id) WHERE client_id IS NOT NULL;
CREATE INDEX tokens_by_expiry ON tokens (expires_at);

-- The DPoP proofs and client assertions that each revision used up.
CREATE TABLE proofs (
    revision BIGINT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    digests TEXT NOT NULL
);
CREATE INDEX proofs_by_expiry ON proofs (expires_at);

CREATE TABLE attempts (
    id TEXT COLLATE "C" PRIMARY KEY,
    path TEXT COLLATE "C" NOT NULL,
    slot TEXT COLLATE "C",
    -- The service that still owes an outcome.
    owed_by TEXT COLLATE "C",
    -- When it reads, or began to read, as unknown.
    unknown_from BIGINT,
    state TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX attempts_by_path ON attempts (path);
CREATE UNIQUE INDEX attempts_by_slot ON attempts (slot) WHERE slot IS NOT NULL;
CREATE INDEX attempts_owed ON attempts (owed_by, id) WHERE owed_by IS NOT NULL;
CREATE INDEX attempts_pending ON attempts (unknown_from) WHERE state = 'pending';

CREATE TABLE approvals (
    id TEXT COLLATE "C" PRIMARY KEY,
    path TEXT COLLATE "C" NOT NULL,
    binding TEXT COLLATE "C" NOT NULL,
    inbox TEXT COLLATE "C",
    expires_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX approvals_by_path ON approvals (path);
CREATE INDEX approvals_by_binding ON approvals (binding);
CREATE INDEX approvals_by_inbox ON approvals (inbox, expires_at) WHERE inbox IS NOT NULL;

CREATE TABLE refusals (
    id TEXT COLLATE "C" PRIMARY KEY,
    path TEXT COLLATE "C" NOT NULL,
    times BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX refusals_by_path ON refusals (path);

CREATE TABLE events (
    id TEXT COLLATE "C" PRIMARY KEY,
    at BIGINT NOT NULL,
    record TEXT NOT NULL
);

-- Webhook messages that are not yet delivered.
CREATE TABLE outbox (
    id TEXT COLLATE "C" PRIMARY KEY,
    due_at BIGINT NOT NULL,
    tries BIGINT NOT NULL,
    event TEXT NOT NULL
);
CREATE INDEX outbox_by_due ON outbox (due_at);
