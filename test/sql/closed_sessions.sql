-- close_when on sessions: some examples, and then random rows against a model that takes them one at a time.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned

-- A closing event ends the session just after its last row, and the key's next row starts a new one.
CREATE TABLE clicks (who text, ts timestamptz, page text);
SELECT windowing.refresh(windowing.create_stream('visits', $$
    SELECT who, window_start, window_end, count(*) AS pages, bool_or(page = 'logout') AS logged_out
    FROM clicks, session(ts, '30 minutes') GROUP BY 1, 2, 3 $$,
    close_when => $$logged_out OR window_end - window_start > '1 hour'$$, changes => 'discarding', paused => true));
INSERT INTO clicks VALUES ('ann', at('10:00'), 'home');
SELECT refreshed('visits');
INSERT INTO clicks VALUES ('ann', at('10:02'), 'cart'), ('ann', at('10:03'), 'logout'), ('ann', at('10:04'), 'home');
SELECT refreshed('visits');
SELECT listed('(SELECT emission_id, window_start, window_end, pages, emission_sequence, weight, is_final FROM visits_changes)');

-- A row inside the closed session is late, and so is one before it.
INSERT INTO clicks VALUES ('ann', at('10:01'), 'help'), ('ann', at('09:59'), 'help');
SELECT refreshed('visits');
SELECT listed('(SELECT event_time, reason FROM visits_late)');

-- A longest length: the third row takes the session past an hour, counting its gap.
INSERT INTO clicks SELECT 'bob', at('10:00') + n * interval '20 minutes', 'home' FROM generate_series(0, 3) n;
SELECT windowing.refresh('visits');
SELECT listed($$(SELECT * FROM visits WHERE who = 'bob')$$);

-- A repair goes by the query alone, and says so.
BEGIN;
SELECT windowing.repair('visits', '-infinity');
ROLLBACK;
SELECT error_of($$SELECT windowing.alter_stream('visits', on_late => 'repair')$$);

-- On processing time nothing is late, though all of a step's rows have one time.
SELECT windowing.refresh(windowing.create_stream('arrivals', $$
    SELECT window_start, count(*), bool_or(page = 'logout') AS logged_out FROM clicks, session(now(), '1 day') GROUP BY 1 $$,
    close_when => 'logged_out', paused => true));
INSERT INTO clicks (page) VALUES ('home'), ('logout'), ('logout'), ('home'), ('cart'), ('pay');
SELECT windowing.refresh('arrivals');
SELECT count, is_final, (SELECT count(*) FROM arrivals_late) FROM arrivals ORDER BY window_start;

\set ECHO none
CREATE TABLE events (id serial, k int, ts timestamptz, v int);
CREATE TABLE model (k int, first int, last int, n int, total int, state text);     -- 'open', 'closed' or 'ended'
CREATE TABLE model_late (id int);
CREATE FUNCTION minute(int) RETURNS timestamptz IMMUTABLE RETURN to_timestamp(1735689600 + 60 * $1);
CREATE VIEW model_sessions AS
    SELECT *, CASE state WHEN 'closed' THEN minute(last) + '1 us' ELSE minute(last + 5) END AS window_end FROM model;

-- The gap is 5 minutes, and a session closes when its total passes 15.  Rows are never so old as to be late by the horizon.
CREATE PROCEDURE model_take(event events, at_minute int) LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM model WHERE k = event.k AND state = 'closed' AND last >= at_minute AND (first <= at_minute + 5 OR NOT EXISTS (
                   SELECT FROM model WHERE k = event.k AND state = 'open' AND at_minute BETWEEN first AND last + 5))) THEN
        INSERT INTO model_late VALUES (event.id);
        RETURN;
    END IF;
    WITH linked AS (DELETE FROM model WHERE k = event.k AND state = 'open' AND at_minute BETWEEN first - 5 AND last + 5 RETURNING *)
    INSERT INTO model
    SELECT event.k, least(min(first), at_minute), greatest(max(last), at_minute), coalesce(sum(n), 0) + 1, coalesce(sum(total), 0) + event.v,
           CASE WHEN coalesce(sum(total), 0) + event.v > 15 THEN 'closed' ELSE 'open' END
    FROM linked;
END $$;

CREATE FUNCTION trial(seed int) RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    bounds text := (ARRAY['window_start, window_end', 'window_start', 'window_end'])[1 + seed % 3];
    changes text := (ARRAY['discarding', 'retracting'])[1 + seed % 2];
    event events;
    at_minute int;
    clock int := 0;
BEGIN
    PERFORM setseed(seed / 1e6);
    DROP TABLE IF EXISTS s;
    TRUNCATE events, model, model_late;
    PERFORM windowing.refresh(windowing.create_stream('s',
        format('SELECT k, %s, count(id) AS n, sum(v) AS total FROM events, session(ts, ''5 min'') GROUP BY k, %1$s', bounds),
        grace => '20 min', close_when => 'total > 15', changes => changes, paused => true));
    FOR step IN 1 .. 20 LOOP
        FOR i IN 1 .. floor(random() * 10) LOOP
            at_minute := 4 * step + floor(random() * 18);
            clock := greatest(clock, at_minute);
            INSERT INTO events (k, ts, v) VALUES (floor(random() * 3), minute(at_minute), floor(random() * 9)) RETURNING * INTO event;
            CALL model_take(event, at_minute);
        END LOOP;
        PERFORM windowing.refresh('s');
        UPDATE model SET state = 'ended' WHERE state = 'open' AND last + 5 < clock - 20;

        -- A trigger that has been off has all open sessions recomputed.  That changes nothing, unless it takes in a late row.
        IF random() < 0.3 AND NOT EXISTS (
            SELECT FROM model_late JOIN events USING (id) JOIN model USING (k) WHERE state = 'open' AND ts BETWEEN minute(first) AND minute(last + 5)) THEN
            ALTER TABLE events DISABLE TRIGGER ALL;
            ALTER TABLE events ENABLE TRIGGER ALL;
            PERFORM windowing.refresh('s');
        END IF;

        IF differences(format('SELECT k, %s, n::int, total::int, is_final FROM s', bounds),
                       format('SELECT k, %s, n, total, state <> ''open'' FROM (SELECT *, minute(first) AS window_start FROM model_sessions) m', bounds)) > 0 THEN
            RETURN format('the table differs from the model at step %s', step);
        ELSIF differences($q$SELECT (data->>'id')::int FROM s_late$q$, 'TABLE model_late') > 0 THEN
            RETURN format('the late table differs from the model at step %s', step);
        ELSIF differences('SELECT k, sum(weight * n), sum(weight * total), count(*) FILTER (WHERE is_final) FROM s_changes GROUP BY k',
                          'SELECT k, sum(n), sum(total), count(*) FILTER (WHERE is_final) FROM s GROUP BY k') > 0 THEN
            RETURN format('the feed does not add up at step %s', step);
        END IF;
    END LOOP;
    RETURN CASE WHEN EXISTS (TABLE model_late) AND EXISTS (SELECT FROM model WHERE state = 'closed') THEN 'ok' ELSE 'too few rows to tell' END;
END $$;
SELECT allow_cache_discards(false) \gset
SELECT format('SELECT %s, trial(%1$s)', seed) FROM generate_series(1, 18) seed \gexec
