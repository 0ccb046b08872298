-- The types of `mandated type add`. Their text is in `types`.
CREATE TABLE added_types (
    name TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    digest TEXT NOT NULL
);

-- Which effects have had each value of a unique fact. A digest covers the person, service, action,
-- fact and value. A row outlives its attempt's receipt, unless that attempt failed.
CREATE TABLE unique_facts (
    digest TEXT COLLATE "C" NOT NULL,
    attempt_id TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (digest, attempt_id)
);
CREATE INDEX unique_facts_by_attempt ON unique_facts (attempt_id);
