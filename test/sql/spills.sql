-- Steps with more keys to recompute or repair than fit in memory.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
\pset tuples_only
\pset format unaligned
SET client_min_messages = error;
SELECT allow_cache_discards(false);
CREATE TABLE events (k int, ts timestamptz, v int);

-- There is one stream for each kind of window, named after the kind.
CREATE VIEW queries AS
SELECT name, format($$SELECT k, window_start, window_end, sum(v) FROM events, %s(ts, %s) GROUP BY 1, 2, 3$$, name, lengths) AS query
FROM (VALUES ('hop', $$'10 min', '5 min'$$), ('session', $$'5 min'$$), ('sliding', $$'5 min'$$)) v (name, lengths);
CREATE FUNCTION check_streams() RETURNS SETOF text LANGUAGE plpgsql SET work_mem = '64kB' AS $$
BEGIN
    PERFORM windowing.refresh(name) FROM queries;
    RETURN QUERY SELECT concat_ws(' ', name,
        differences(format('SELECT k, window_start, window_end, sum FROM %I', name), query),
        differences(format('SELECT k, window_start, window_end, sum FROM %I', name),
                    format('SELECT k, window_start, window_end, sum(weight * sum) FROM %s_changes GROUP BY 1, 2, 3 HAVING sum(weight) <> 0', name)))
    FROM queries;
END $$;
SELECT windowing.create_stream(name, query, grace => '1 hour', on_late => 'repair', changes => 'retracting', paused => true) FROM queries;

-- Each line has the rows in which the table differs from the query, and the feed from the table.
INSERT INTO events SELECT i % 1500, at('10:00') + i * interval '200 ms', i FROM generate_series(1, 4500) i;
SELECT check_streams();
DELETE FROM events WHERE v BETWEEN 1000 AND 2800;
SELECT check_streams();

-- Late rows for most keys.
SELECT windowing.advance(name, at('12:00')) FROM queries;
INSERT INTO events SELECT i % 1500, at('10:00') + i * interval '300 ms', 1 FROM generate_series(1, 3000) i WHERE i % 1500 <> 7;
SELECT check_streams();

-- The other keys' windows are left as they are, though their rows are gone.
DELETE FROM events WHERE k = 7;
UPDATE events SET v = v + 1;
SELECT 'streams refreshed', count(*) FROM check_streams();

-- Each line has a stream, and the keys in which verify finds it to differ from the source.
SELECT name, string_agg(DISTINCT key::text, ' ') FROM queries, windowing.verify(name) GROUP BY 1 ORDER BY 1;
