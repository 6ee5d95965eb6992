-- Changes that read no row of the source, by the server's own statistics, and that leave the stream equal to its query.
\set ECHO none
\i test/include/setup.sql
SELECT allow_cache_discards(false) \gset
SET client_min_messages = warning;

CREATE FUNCTION rows_read(name regclass) RETURNS bigint
    RETURN pg_stat_get_xact_tuples_returned(name) + pg_stat_get_xact_tuples_fetched(name);
CREATE TABLE events (id int, k int, ts timestamptz, i int, n numeric, f float8, t text, d interval);
CREATE PROCEDURE add_rows(first int, last int) BEGIN ATOMIC
    INSERT INTO events SELECT id, id % 2, at('00:00') + id % 600 * interval '1 s', v, v / 4.0, v / 4.0, to_char(v, '000'), v * interval '1 min'
    FROM generate_series(first, last) id, LATERAL (SELECT id * 37 % 101) vs (v);
END;

-- The rows that each kind of change has a step read.  None of the changes takes away a window's extreme.
CREATE FUNCTION reads_for(aggregates text, generator text = $$tumble(ts, '5 min')$$) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT k, window_start, window_end, %s FROM events, %s GROUP BY 1, 2, 3', aggregates, generator);
    change text;
    before bigint;
    result text := '';
BEGIN
    TRUNCATE events;
    CALL add_rows(1, 1200);
    PERFORM windowing.refresh(windowing.create_stream('summary', query, grace => '1 day', paused => true));
    FOREACH change IN ARRAY ARRAY[
        'CALL add_rows(1201, 1220)',
        $q$UPDATE events SET i = i + 1, n = n + 0.125, f = f + 1, t = t || '+', d = d + '1 s' WHERE id % 60 = 30 AND i BETWEEN 10 AND 90$q$,
        'DELETE FROM events WHERE id % 60 = 20 AND i BETWEEN 10 AND 90']
    LOOP
        EXECUTE change;
        before := rows_read('events');
        PERFORM windowing.refresh('summary');
        result := result || format('%s %s, ', lower(split_part(replace(change, 'CALL', 'INSERT'), ' ', 1)),
                                   CASE rows_read('events') WHEN before THEN 'none' ELSE 'some' END);
    END LOOP;
    result := result || differences(format('SELECT *, false FROM (%s) q', query), 'TABLE summary') || ' differ';
    DROP TABLE summary;
    RETURN result;
END $$;
\set ECHO all
\pset tuples_only
\pset format unaligned

-- Each line says whether an insert, an update and a delete had the source read, and how many rows then differ.
SELECT aggregates, reads_for(aggregates) FROM (VALUES
    ('count(*), count(t) AS texts, sum(i), avg(i)'),
    ('sum(n), avg(n)'),
    ('sum(f), avg(f)'),
    ('sum(d), avg(d)'),
    ('min(i), max(f)'),
    ('min(t), max(n)'),
    ('earliest(i, (ts, id)), latest(t, (ts, id))'),
    ('count(DISTINCT t), sum(DISTINCT i), avg(DISTINCT n)'),
    ('percentile_cont(0.95) WITHIN GROUP (ORDER BY f), percentile_disc(ARRAY[0.1, 0.5]) WITHIN GROUP (ORDER BY t)'),
    ('mode() WITHIN GROUP (ORDER BY i), sum(i) FILTER (WHERE k = 1)'),
    ($$md5(string_agg(t, ',' ORDER BY id))$$)) list (aggregates);

-- An aggregate that combines but cannot subtract reads the source for updates and deletes, which shows that reads are seen.
SELECT reads_for('stddev(n)');

-- Every kind of window.  Only a delete may split a session.
SELECT generator, reads_for('sum(n), max(i), count(DISTINCT t), percentile_cont(0.5) WITHIN GROUP (ORDER BY f)', generator) FROM (VALUES
    ($$hop(ts, '4 min', '1 min')$$), ($$cumulate(ts, '10 min', '2 min')$$), ($$sliding(ts, '3 s')$$), ($$session(ts, '5 s')$$)) list (generator);

-- An extreme may go if something as good stays or arrives.
TRUNCATE events;
INSERT INTO events (id, ts, i) VALUES (1, at('00:01'), 5), (2, at('00:02'), 9), (3, at('00:03'), 9);
SELECT windowing.refresh(windowing.create_stream('summary', $$SELECT window_start, max(i), latest(i, ts) FROM events, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));

-- Make a change and take a step, then show whether the step read the source, and the stream's rows.
CREATE FUNCTION step_after(change text, source regclass = 'events') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint;
BEGIN
    EXECUTE change;
    before := rows_read(source);
    PERFORM windowing.refresh('summary');
    RETURN format('%s read: %s', CASE rows_read(source) WHEN before THEN 'none' ELSE 'some' END, (SELECT string_agg(l, ' ') FROM listed('summary') l));
END $$;
SELECT step_after('DELETE FROM events WHERE id = 2');
SELECT step_after('UPDATE events SET i = 10 WHERE id = 3');
SELECT step_after('UPDATE events SET i = 1 WHERE id = 3');
DROP TABLE summary;

-- Equal extremes are told apart if they are written differently.  An aggregate with a sort operator is an extreme too.
TRUNCATE events;
CREATE AGGREGATE highest(numeric) (SFUNC = numeric_larger, STYPE = numeric, COMBINEFUNC = numeric_larger, SORTOP = >);
INSERT INTO events (id, ts, n, f) VALUES (1, at('00:01'), 1.0, 'NaN'), (2, at('00:02'), 0, 1);
SELECT windowing.refresh(windowing.create_stream('summary', $$SELECT window_start, max(n), highest(n), sum(f) FROM events, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
SELECT step_after('DELETE FROM events WHERE id = 2');
SELECT step_after('UPDATE events SET n = 1.000, f = 2');
DROP TABLE summary;

-- A float sum is recomputed once subtracting has cost it precision, and not before.
TRUNCATE events;
INSERT INTO events (id, ts, f) VALUES (1, at('00:01'), 1), (2, at('00:02'), 0.5), (3, at('00:03'), 1e20);
SELECT windowing.refresh(windowing.create_stream('summary', $$SELECT window_start, sum(f) FROM events, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
SELECT step_after('DELETE FROM events WHERE id = 3');
SELECT step_after('DELETE FROM events WHERE id = 2');
DROP TABLE summary;

-- In a chain, each new row upstream is an update of a row there.  The upstream step comes first, since it reads that row.
TRUNCATE events;
CALL add_rows(1, 1200);
SELECT windowing.create_stream('minutes', $$SELECT window_start AS minute, count(*) AS rows, sum(n) AS total FROM events, tumble(ts, '1 min') GROUP BY 1$$,
                               grace => '1 day', paused => true);
SELECT windowing.refresh(windowing.create_stream('summary', $$
    SELECT window_start, sum(total), max(rows), count(DISTINCT rows), percentile_cont(0.9) WITHIN GROUP (ORDER BY rows)
    FROM minutes, tumble(minute, '1 day') GROUP BY 1$$, paused => true));
SELECT step_after($$CALL add_rows(1201, 1220); SELECT windowing.refresh('minutes')$$, 'minutes');
SELECT step_after($$UPDATE events SET n = n + 1 WHERE id % 100 = 0; SELECT windowing.refresh('minutes')$$, 'minutes');
SELECT step_after($$DELETE FROM events WHERE ts >= at('00:09'); SELECT windowing.refresh('minutes')$$, 'minutes');
SELECT 'the same in plain SQL', sum(total), max(rows), count(DISTINCT rows), percentile_cont(0.9) WITHIN GROUP (ORDER BY rows)
FROM (SELECT count(*) AS rows, sum(n) AS total FROM events GROUP BY date_trunc('minute', ts)) by_hand;
DROP TABLE summary, minutes;

-- A new value reads a few nodes of a large multiset, and a window's nodes go when it is final.
TRUNCATE events;
INSERT INTO events (ts, i) SELECT at('00:00'), 2 * i FROM generate_series(1, 200000) i;
SELECT windowing.refresh(windowing.create_stream('summary', $$SELECT window_start, count(DISTINCT i) FROM events, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
SELECT 'over 100 nodes', count(*) > 100 FROM summary_windowing_values;
BEGIN;
SELECT rows_read('summary_windowing_values') + rows_read(indexrelid) AS before FROM pg_index WHERE indrelid = 'summary_windowing_values'::regclass \gset
SELECT step_after($$INSERT INTO events (ts, i) VALUES (at('00:00'), 1001)$$);
SELECT '1 to 10 reads of nodes', rows_read('summary_windowing_values') + rows_read(indexrelid) - :before BETWEEN 1 AND 10 FROM pg_index WHERE indrelid = 'summary_windowing_values'::regclass;
COMMIT;
SELECT windowing.advance('summary', at('02:00'));
SELECT 'nodes left', count(*) FROM summary_windowing_values;

-- A window that has rows but no values left does not share the nodes of the next one to need any.
INSERT INTO events (ts, i) SELECT at('03:00'), generate_series(1, 2000);
SELECT windowing.refresh('summary');
SELECT step_after($$UPDATE events SET i = NULL WHERE ts = at('03:00')$$);
SELECT step_after($$INSERT INTO events (ts, i) SELECT at('04:00'), generate_series(1, 2000)$$);
SELECT step_after($$INSERT INTO events (ts, i) SELECT at('03:00'), generate_series(1, 2000)$$);
