-- Who a person is at an OpenID Connect provider. Someone with no row here has a local account.
CREATE TABLE upstream_accounts (
    person_id TEXT NOT NULL PRIMARY KEY,
    issuer TEXT NOT NULL,
    subject TEXT NOT NULL,
    -- As of their last sign-in, and only those that the configuration named then.
    member_of TEXT NOT NULL
);
CREATE UNIQUE INDEX upstream_accounts_by_subject ON upstream_accounts (issuer, subject);

-- A local account's passkeys, sealed TOTP secret and digests of recovery codes.
CREATE TABLE factors (
    person_id TEXT NOT NULL PRIMARY KEY,
    record TEXT NOT NULL
);

-- What is remembered for a few minutes between two requests, such as a passkey's challenge.
CREATE TABLE tickets (
    digest TEXT NOT NULL PRIMARY KEY,
    person_id TEXT,
    expires_at INTEGER NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX tickets_by_expiry ON tickets (expires_at);
