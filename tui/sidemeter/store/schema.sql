-- Times are milliseconds since the epoch, and money is whole nano-dollars. '' means that there is none.
-- A thread is one conversation with one prompt cache: an agent, or a session's main thread under the session's id.

-- One row for each model request, merged from all that observed it.
CREATE TABLE requests (
    id INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL,   -- of the write that last changed it
    key_hash INTEGER NOT NULL,   -- keys fall at random, so each large commit rewrites their index; this keeps it small
    source TEXT NOT NULL,        -- transcript or debug; otlp if only telemetry had it; total if it is unitemised
    key TEXT NOT NULL,           -- the same whenever that source reports it again; unique with the two beside it
    request_id TEXT NOT NULL,    -- joins a transcript's observation to telemetry's; some gateways give none
    session TEXT NOT NULL,
    thread TEXT NOT NULL,
    at INTEGER NOT NULL,         -- when the reply ended
    kind TEXT NOT NULL,          -- main, agent, summary, compaction, side or unitemised
    model TEXT NOT NULL,
    input INTEGER NOT NULL,      -- tokens, without the cache's
    output INTEGER NOT NULL,
    read INTEGER NOT NULL,       -- from the cache
    write INTEGER NOT NULL,      -- to the cache, those for an hour included
    write_1h INTEGER NOT NULL,
    duration INTEGER NOT NULL,
    version TEXT NOT NULL,       -- the client's
    effort TEXT NOT NULL,
    origin TEXT NOT NULL,        -- what started its turn, where that was not a person
    claim INTEGER NOT NULL,      -- forks and side questions repeat requests; the lowest claim made it
    reader INTEGER NOT NULL,     -- the version of the reader that observed it
    project TEXT NOT NULL,       -- a folder; for a worktree, its project's
    branch TEXT NOT NULL,
    skill TEXT NOT NULL,
    turn TEXT NOT NULL,          -- for an agent, the turn that launched it
    account TEXT NOT NULL,       -- the client's data folder
    agent_type TEXT NOT NULL,
    cost INTEGER NOT NULL,
    basis TEXT NOT NULL,         -- reported, estimated or unpriced; pending or lost if its tokens are missing
    client_cost INTEGER NOT NULL,  -- what the client's own total counts it as; differs where the user named a price
    lifetime INTEGER NOT NULL,   -- of the thread's cache afterwards; 0 if it did not use that, 2^62 if not known
    client TEXT NOT NULL DEFAULT 'claude-code',
    tier TEXT NOT NULL DEFAULT '',       -- the provider's service tier, if not the usual one
    fast INTEGER NOT NULL DEFAULT 0,
    us_only INTEGER NOT NULL DEFAULT 0,
    searches INTEGER NOT NULL DEFAULT 0,
    after TEXT NOT NULL DEFAULT '',      -- compaction, resume, microcompact, tool_search or rewind, if one came just before
    diagnosis TEXT NOT NULL DEFAULT '',  -- the API's own reason for a cache miss
    client_cause TEXT NOT NULL DEFAULT '',  -- the client's, from telemetry
    reported_cost INTEGER,
    lifetime_known INTEGER NOT NULL DEFAULT 1,  -- 0 where cache writes came with no word of how long they last
    unfinished INTEGER NOT NULL DEFAULT 0,      -- its final count of output tokens never arrived
    counted INTEGER NOT NULL DEFAULT 1,         -- 0 for spend that is no request: a side pass, or unitemised
    client_cost_known INTEGER NOT NULL DEFAULT 1,
    lifetime_fell INTEGER NOT NULL DEFAULT 0,   -- from an hour to five minutes
    miss_cause TEXT NOT NULL DEFAULT '',        -- '' unless it missed the cache
    miss_tokens INTEGER NOT NULL DEFAULT 0,
    miss_cost INTEGER NOT NULL DEFAULT 0,       -- the extra paid
    miss_gap INTEGER NOT NULL DEFAULT 0,        -- since the cache was last used
    last_pass TEXT,              -- JSON: where the tokens sum several passes over the conversation, the last
    parent TEXT,                 -- JSON: the reply that it carries on from, where the conversation has branched
    miss_parent TEXT,            -- JSON: for a miss, the request that it was judged against
    side_passes TEXT,            -- JSON: advisors and declined attempts, which have rows of their own models
    observations TEXT            -- JSON: the two that were joined, so that a later one can be merged in any order
);
CREATE INDEX requests_by_key ON requests (key_hash);
CREATE INDEX requests_by_thread ON requests (thread, at);
CREATE INDEX requests_by_time ON requests (at, revision);
CREATE INDEX requests_that_missed ON requests (at) WHERE miss_cause != '';
CREATE INDEX requests_only_reported ON requests (at, request_id) WHERE source = 'otlp';
CREATE INDEX requests_with_no_id ON requests (at) WHERE request_id = '' AND counted;
-- requests_by_request_id is added when telemetry first arrives. Nothing else needs it, and it slows an import.

-- What each request adds to the rollup. A slot is a quarter of an hour, so every midnight falls on a slot's edge.
CREATE VIEW contributions AS SELECT
    id, at, thread, at - at % 900000 AS slot, session, kind, model, origin, client, account, project, branch,
    agent_type, skill, turn,
    counted AS requests, cost, input, output, read, write, write_1h, miss_cause != '' AS misses, miss_cost,
    basis = 'estimated' AND counted AS estimated, basis = 'unpriced' AS unpriced, unfinished, client_cost,
    NOT client_cost_known AS client_cost_unknown, basis = 'pending' AS pending, basis = 'lost' AS lost
FROM requests;

-- The sums of `contributions`. It makes reports quick, holds nothing of its own, and can be rebuilt.
CREATE TABLE rollup (
    thread TEXT, slot INTEGER, session TEXT, kind TEXT, model TEXT, origin TEXT, client TEXT, account TEXT,
    project TEXT, branch TEXT, agent_type TEXT, skill TEXT, turn TEXT,
    requests INTEGER, cost INTEGER, input INTEGER, output INTEGER, read INTEGER, write INTEGER, write_1h INTEGER,
    misses INTEGER, miss_cost INTEGER, estimated INTEGER, unpriced INTEGER, unfinished INTEGER, client_cost INTEGER,
    client_cost_unknown INTEGER, pending INTEGER, lost INTEGER,
    rows INTEGER,  -- how many it sums
    UNIQUE (thread, slot, session, kind, model, origin, client, account, project, branch, agent_type, skill, turn)
);
CREATE INDEX rollup_by_time ON rollup (slot);
CREATE INDEX rollup_by_session ON rollup (session, slot, client_cost, client_cost_unknown);
CREATE INDEX rollup_emptied ON rollup (rows) WHERE rows = 0;

-- Never a call's input or output. A fork has copies of its parent's calls, whose requests are not its own.
CREATE TABLE tool_calls (
    thread TEXT,
    at INTEGER,
    id TEXT,
    request TEXT NOT NULL,   -- the key of the request that made it
    name TEXT NOT NULL,
    outcome TEXT NOT NULL,   -- ok, error or denied; '' until it has a result
    result_bytes INTEGER NOT NULL,
    PRIMARY KEY (thread, at, id)
) WITHOUT ROWID;

-- Remembered estimates of what tool results cost to carry. A report works out those of the threads that have changed
-- since, so both tables can be emptied at any time. A row sums the calls of one tool, but a notable result has its own.
CREATE TABLE tool_costs (
    thread TEXT, slot INTEGER, session TEXT, kind TEXT, model TEXT, origin TEXT, client TEXT, account TEXT,
    project TEXT, branch TEXT, agent_type TEXT, skill TEXT, turn TEXT, name TEXT,
    calls INTEGER, failures INTEGER, tokens INTEGER, write_cost INTEGER, read_cost INTEGER, unpriced INTEGER,
    dearest_id TEXT, dearest_at INTEGER, dearest_tokens INTEGER, dearest_rereads INTEGER, dearest_cost INTEGER
);
CREATE INDEX tool_costs_by_thread ON tool_costs (thread);
CREATE TABLE tool_costs_made (thread TEXT PRIMARY KEY, revision INTEGER) WITHOUT ROWID;

CREATE TABLE turns (
    key TEXT PRIMARY KEY,    -- the prompt's id
    at INTEGER NOT NULL,
    origin TEXT,             -- '' for a person; NULL where only telemetry saw it
    schedule TEXT NOT NULL   -- the thread of the loop or wake-up that started it
) WITHOUT ROWID;
CREATE INDEX turns_by_schedule ON turns (schedule, at) WHERE schedule != '';

-- Workflows, schedules and the addresses of teammates are here too, though they make no requests.
CREATE TABLE threads (
    key TEXT PRIMARY KEY,
    session TEXT,            -- a running agent moves to the session that /clear starts
    parent TEXT,
    role TEXT,               -- teammate, workflow or schedule; '' for a plain session or agent
    name TEXT,
    chosen_name TEXT,        -- set by the user, so it outranks `name`
    default_name TEXT,       -- for want of any other
    has_withheld_name INTEGER,  -- the client's name for it repeats a prompt, and is not kept
    team TEXT,
    teammate TEXT,           -- its name in the team
    conversation TEXT,       -- for a teammate's address: the session that the teammate runs in
    conversation_at INTEGER,
    task TEXT,               -- for a workflow: the id by which its run is stopped
    client TEXT,
    account TEXT,
    project TEXT,            -- the latest
    project_at INTEGER,
    agent_type TEXT,
    reported_type TEXT,      -- as its requests name it, for want of agent_type
    turn TEXT,               -- the earliest that it was seen in
    turn_at INTEGER,
    first_at INTEGER,        -- with last_at, bounds its requests and summary ticks
    last_at INTEGER,
    joined_at INTEGER,       -- when `session` last held
    last_reported INTEGER,   -- when telemetry last had a request of it
    finished_at INTEGER,     -- when its run last ended, by a source that cannot say how
    revision INTEGER,        -- rises with each write, so that a screen reads only what changed
    inherited TEXT,          -- JSON: the dimensions that its requests were last given
    doing TEXT,              -- JSON, as are the rest: what its own files say that it is doing
    verdict TEXT,            -- what the client says of it
    stop TEXT,               -- the last step of a stop that sidemeter asked for
    schedule TEXT,
    commands TEXT            -- the last look at its process's children
);
CREATE INDEX threads_of_session ON threads (session);
CREATE INDEX threads_of_parent ON threads (parent) WHERE parent != '';
CREATE INDEX threads_active ON threads (last_at);
CREATE INDEX threads_revised ON threads (revision);

-- A session whose files were also found in another account's folder, as after a move. It counts for both.
CREATE TABLE copied_sessions (account TEXT, session TEXT, PRIMARY KEY (account, session)) WITHOUT ROWID;

-- Summary ticks, compactions, what was loaded, limit hits, stops and permission decisions, each as JSON.
CREATE TABLE thread_events (
    type TEXT, thread TEXT, at INTEGER, body TEXT, PRIMARY KEY (type, thread, at, body)
) WITHOUT ROWID;

-- The client's own total for a session, one for each of its processes and each way of learning it.
CREATE TABLE client_totals (
    session TEXT,
    at INTEGER,
    cost INTEGER,
    started INTEGER,   -- when the count began; a fork shares its parent's
    until INTEGER,
    live INTEGER,      -- from the plugin, as against written at an exit
    run TEXT,
    base INTEGER,      -- what the count stood at when this process took it up
    since INTEGER,
    PRIMARY KEY (session, live, run)
) WITHOUT ROWID;
CREATE INDEX client_totals_by_start ON client_totals (started);

-- Each change in what the client said of a plan's limit.
CREATE TABLE limit_readings (
    window TEXT, at INTEGER, percent REAL, resets INTEGER, account TEXT,
    repeated_at INTEGER,  -- when it last said the same again; 0 if it never did
    client TEXT,
    PRIMARY KEY (account, window, at)
) WITHOUT ROWID;

-- How far each file has been read. A row is written in the transaction that stores the events that it covers.
CREATE TABLE files (
    path_hash INTEGER PRIMARY KEY,  -- a path can hold an account id, or words of a prompt
    stamp TEXT,          -- its size, modification time and reader's version, once it is read to the end
    offset INTEGER,
    checksum INTEGER,    -- of what was read: a file that was replaced no longer matches
    memory BLOB,         -- what its reader needs to carry on
    skipped INTEGER,     -- lines that could not be read
    version INTEGER,     -- of its reader; under a newer one it is read again from the start
    first_read INTEGER
);

-- Small things as JSON: prices, when each source was last heard, and the client's count of each context.
CREATE TABLE properties (topic TEXT, key TEXT, body TEXT, PRIMARY KEY (topic, key)) WITHOUT ROWID;

CREATE TABLE raised_alerts (
    episode TEXT,
    held_until INTEGER,  -- the same episode raises nothing before this
    kind TEXT, at INTEGER, message TEXT, thread TEXT, cost INTEGER
);
CREATE INDEX raised_alerts_by_episode ON raised_alerts (episode, held_until);
