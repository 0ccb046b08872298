-- Digests of what configuration files have said, so that a file which was replaced is recognised.
CREATE TABLE settings (
    digest TEXT NOT NULL PRIMARY KEY,
    -- NULL while it is in force.
    replaced_at INTEGER
);

-- A digest of the network that a stranger came from, until a person approves it.
ALTER TABLE strangers ADD COLUMN network TEXT;
