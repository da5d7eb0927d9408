"""Each script migrates the workspace to the next format. A released script never changes."""

MIGRATIONS = [
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE files (  -- all that were read
        id TEXT PRIMARY KEY,
        digest TEXT NOT NULL,
        saved TEXT NOT NULL,
        title TEXT NOT NULL,
        unread TEXT,
        sections INTEGER NOT NULL,
        traits TEXT NOT NULL,
        document TEXT NOT NULL
    );
    CREATE TABLE standings (document TEXT PRIMARY KEY, standing TEXT NOT NULL);
    CREATE TABLE documents (  -- those that are served
        id TEXT PRIMARY KEY,
        title TEXT NOT NULL,
        basis TEXT NOT NULL,
        version TEXT NOT NULL
    );
    CREATE TABLE refusals (document TEXT PRIMARY KEY, reason TEXT NOT NULL, attempt TEXT);
    CREATE TABLE provisions (
        id INTEGER PRIMARY KEY,
        document TEXT NOT NULL,
        key TEXT NOT NULL,
        position INTEGER,  -- null once removed
        headings TEXT NOT NULL,
        revision TEXT NOT NULL,
        page INTEGER,
        unsettled INTEGER NOT NULL DEFAULT 0,
        number TEXT NOT NULL DEFAULT ''
    );
    CREATE INDEX provisions_by_document ON provisions (document, position);
    CREATE TABLE revisions (
        provision INTEGER NOT NULL REFERENCES provisions,
        revision TEXT NOT NULL,
        title TEXT NOT NULL,
        text TEXT NOT NULL,
        revised TEXT NOT NULL,
        PRIMARY KEY (provision, revision)
    );
    CREATE INDEX revisions_by_hash ON revisions (revision);
    CREATE TABLE changes (
        id INTEGER PRIMARY KEY,
        provision INTEGER NOT NULL REFERENCES provisions,
        document TEXT NOT NULL,
        key TEXT NOT NULL,
        day TEXT NOT NULL,
        old TEXT,  -- the revision before; null if it was added
        new TEXT  -- null if it was removed
    );
    CREATE INDEX changes_by_provision ON changes (provision);
    CREATE TABLE entries (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE rejects (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE replies (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE runs (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE pieces (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE keys (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE generations (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE rehearsals (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE reviews (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE bundles (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL);
    CREATE TABLE golden (key TEXT PRIMARY KEY, version TEXT NOT NULL, record TEXT NOT NULL)
    """,
    """
    ALTER TABLE facts RENAME TO metadata;  -- each value becomes JSON
    DELETE FROM metadata WHERE value = '';
    UPDATE metadata SET value = json_quote(value)
    WHERE name IN ('state', 'folder', 'scanned_at', 'unreadable_since', 'settled_on', 'next_turn', 'namespace');
    UPDATE metadata SET value = 'true' WHERE name = 'served_by';
    UPDATE metadata SET name = CASE name
        WHEN 'folder' THEN 'directory'
        WHEN 'settled_on' THEN 'versions_applied_on'
        WHEN 'next_turn' THEN 'next_effective_date'
        WHEN 'clock' THEN 'logical_time'
        WHEN 'generation' THEN 'generator_progress'
        WHEN 'rules' THEN 'path_rules'
        WHEN 'swapped' THEN 'swapped_models'
        WHEN 'served_by' THEN 'uses_index_server'
        WHEN 'gate' THEN 'gate_change'
        ELSE name END;
    CREATE TABLE former_files (  -- served files that were overwritten or removed, oldest first
        id TEXT NOT NULL,
        digest TEXT NOT NULL,
        saved TEXT NOT NULL,
        version_metadata TEXT NOT NULL,
        document TEXT NOT NULL,
        missing_since TEXT,  -- null while a file has this path
        UNIQUE (id, digest)
    );
    ALTER TABLE standings RENAME TO version_statuses;
    ALTER TABLE version_statuses RENAME COLUMN standing TO status;
    ALTER TABLE files RENAME COLUMN traits TO version_metadata;
    ALTER TABLE documents RENAME COLUMN basis TO source_digest;
    UPDATE files SET unread = json_quote(unread);  -- as JSON, a message stays translatable
    UPDATE refusals SET reason = json_quote(reason);
    ALTER TABLE revisions ADD COLUMN first_fingerprint TEXT;
    CREATE TABLE graph_nodes (provision INTEGER PRIMARY KEY REFERENCES provisions, record TEXT NOT NULL);
    CREATE TABLE dependency_sets (
        provision INTEGER NOT NULL REFERENCES provisions,
        fingerprint TEXT NOT NULL,
        dependencies TEXT NOT NULL,
        PRIMARY KEY (provision, fingerprint)
    );
    CREATE TABLE dependency_texts (digest TEXT PRIMARY KEY, text TEXT NOT NULL)
    """,
]
