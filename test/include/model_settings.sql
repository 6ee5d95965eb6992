-- The settings of a trial, how they are drawn at random, and which of them have been tried.

-- One row, for the trial that is running.  Lengths of time are in microseconds, and NULL leaves an option unset.
CREATE TABLE settings (
    seed int, kind text,
    bounds text, aggregate text, combines boolean, having_clause text, chained boolean,     -- the queries
    grace int, on_late text, late_deletes boolean, retention int,           -- options that bear on final results
    close_when text,
    emit text, early text, changes text,                                    -- options that must not
    first_load int,                                                         -- changes to the source before the streams exist
    pace int,                                                               -- how far time moves between steps
    purges boolean,                                                         -- do partitions come and go?
    alters text,                                                            -- what alter_stream changes in mid-run
    clock_by text);                                                         -- the key, or something that is no key

CREATE VIEW kinds AS
    SELECT * FROM unnest('{tumble,hop,cumulate,session,sliding}'::text[]) WITH ORDINALITY AS kinds (kind, number);

-- Each stream has a count, a sum and a max, and one of these.  Those that need whole rows let the others read those too.
CREATE TABLE aggregates (number serial, name text, call text, combines boolean, subtracts text, in_plain_sql text);
INSERT INTO aggregates (name, call, combines, subtracts, in_plain_sql) VALUES
    ('numeric sum', 'sum(trim_scale(value * 0.25))', true, 'always', NULL),
    ('float average', 'avg((value + 1) * float8 ''0.25'')', true, 'always', NULL),
    ('interval sum', 'sum(value * interval ''1 s'') FILTER (WHERE value > 20)', true, 'always', NULL),
    ('text min', 'min(value::text COLLATE "C")', true, 'unless it changes', NULL),
    ('earliest', 'earliest(-value, (value, 0)) FILTER (WHERE value IS NOT NULL)', true, 'unless it changes', '-min(value)'),
    ('variance', 'var_pop(value)', true, 'never', NULL),
    ('distinct count', 'count(DISTINCT (value / 10)::text)', false, 'always', NULL),
    ('distinct average', 'avg(DISTINCT value / 5)', false, 'always', NULL),
    ('percentiles', 'percentile_cont(ARRAY[0.5, 0.95]) WITHIN GROUP (ORDER BY value)', false, 'always', NULL),
    ('mode', 'mode() WITHIN GROUP (ORDER BY value / 20 DESC) + percentile_disc(0.3) WITHIN GROUP (ORDER BY value)', false, 'always', NULL),
    ('ordered list', 'array_agg(value ORDER BY value)', false, 'with all the others', NULL);

-- The values of each setting, in the order in which settings are drawn.  A repeated value is more likely.
CREATE TABLE choices (number serial, setting text, candidates text[]);
INSERT INTO choices (setting, candidates) VALUES
    ('bounds', '{start, end, both}'),
    ('combines', '{true, true, false}'),
    ('aggregate', ARRAY(SELECT name FROM aggregates ORDER BY number)),
    ('having_clause', '{NULL, count(*) > 1, sum(value) < 120}'),
    ('chained', '{true, false}'),
    ('grace', '{0, 3, 7, 40}'),
    ('on_late', '{record, drop, repair}'),
    ('late_deletes', '{true, false}'),
    ('purges', '{true, false, false}'),
    ('retention', '{NULL, NULL, 6, 30}'),
    ('close_when', '{NULL, NULL, n >= 3, total > 120}'),
    ('emit', '{continuous, on_time, on_time, on_time, final, current, current}'),
    ('early', '{NULL, new_rows >= 1, new_rows >= 3, new_rows >= 12, total > 60}'),
    ('changes', '{NULL, accumulating, retracting, discarding}'),
    ('first_load', '{0, 60}'),
    ('pace', '{4, 4, 10}'),
    ('alters', '{NULL, anything, anything}'),
    ('clock_by', '{NULL, NULL, key, key, value % 2}');

-- Does the manual allow a value beside the other settings?  One that is not drawn yet is NULL, and forbids nothing.
CREATE FUNCTION is_allowed(setting text, value text, others jsonb) RETURNS boolean STABLE RETURN coalesce(CASE
    WHEN setting = 'bounds' AND value = 'start' THEN others->>'kind' <> 'cumulate'      -- its windows share their starts
    WHEN setting = 'aggregate' THEN (SELECT combines::text FROM aggregates WHERE name = value) = others->>'combines'

    -- Whether a purged session stops a repair depends on whether it has expired, and the model cannot tell just when it does.
    WHEN (setting = 'retention' AND value IS NOT NULL AND others->>'on_late' = 'repair')
        OR (setting = 'on_late' AND value = 'repair' AND others->>'retention' IS NOT NULL)
        THEN others->>'kind' <> 'session' OR (others->>'late_deletes' = 'true' AND others->>'purges' = 'false')
    WHEN setting = 'chained' AND value = 'true' THEN others->>'bounds' <> 'end'
    WHEN setting = 'close_when' AND value IS NOT NULL THEN others->>'kind' NOT IN ('session', 'sliding') -- closed_sessions.sql has its own model
    WHEN setting = 'emit' AND value = 'current' THEN others->>'kind' NOT IN ('session', 'sliding')
    WHEN setting = 'early' AND value IS NOT NULL THEN others->>'emit' = 'on_time'
    WHEN setting = 'changes' AND value = 'discarding' THEN others->>'kind' <> 'sliding'
END, true);

CREATE FUNCTION allowed_values(of_setting text, others jsonb) RETURNS text[] STABLE RETURN ARRAY(
    SELECT value FROM choices, unnest(candidates) WITH ORDINALITY AS candidate (value, place)
    WHERE setting = of_setting AND is_allowed(setting, value, others) ORDER BY place);

-- The kinds take turns, and the rest is random.  A setting in "fixed" still takes its draw, so the others stay as they were.
CREATE PROCEDURE draw_settings(seed int, fixed jsonb) LANGUAGE plpgsql AS $$
DECLARE
    kind text := (SELECT kind FROM kinds WHERE number = 1 + seed % (SELECT count(*) FROM kinds));
    drawn jsonb := jsonb_build_object('seed', seed, 'kind', kind) || fixed;
    name text;
BEGIN
    FOR name IN SELECT setting FROM choices ORDER BY number LOOP
        drawn := jsonb_build_object(name, pick(VARIADIC allowed_values(name, drawn))) || drawn;
    END LOOP;
    INSERT INTO settings SELECT * FROM jsonb_populate_record(NULL::settings, drawn);
    INSERT INTO tried SELECT drawn->>'kind', setting, drawn->>setting FROM choices;
END $$;

-- What the trials of this session have tried.  The setting "alteration" lists what they did in mid-run.
CREATE TABLE tried (kind text, setting text, value text);

-- The pairs of a kind and a value that are allowed, and that no trial has had.
CREATE VIEW untried AS
    SELECT kind, setting, unnest(allowed_values(setting, jsonb_build_object('kind', kind))) AS value FROM kinds, choices
    WHERE setting <> 'aggregate'    -- purge_model.sql goes through those
    UNION
    SELECT kind, 'alteration', unnest('{grace, emit, early, on_late, feed added, feed off, feed on again, feed mode, query}'::text[])
    FROM kinds
    EXCEPT
    TABLE tried;
