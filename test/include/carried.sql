-- Streams in every state that a backup or an upgrade has to carry over.
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE e (gone int, id serial, k text, m mood DEFAULT 'low', ts timestamptz, v numeric DEFAULT 1) PARTITION BY HASH (id);
ALTER TABLE e DROP gone;
CREATE TABLE e0 PARTITION OF e FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE e1 PARTITION OF e FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE names (k text PRIMARY KEY, name text);
INSERT INTO names VALUES ('a', 'first'), ('b', 'second');

SELECT windowing.create_stream('sums', $$SELECT k, window_start, count(*), sum(v) FROM e, tumble(ts, '10 minutes') GROUP BY 1, 2$$, changes => 'retracting', paused => true);
SELECT windowing.create_stream('hours', $$SELECT w.window_start, sum(sum) FROM sums s, tumble(s.window_start, '1 hour') w GROUP BY 1$$, paused => true);
SELECT windowing.create_stream('visits', $$SELECT k, window_start, window_end, count(DISTINCT v) FROM e, session(ts, '20 minutes') GROUP BY 1, 2, 3$$, paused => true);
SELECT windowing.create_stream('moods', $$SELECT m, name, window_end, latest(v, (ts, id)) FROM e JOIN names USING (k), hop(ts, '1 hour', '30 minutes') GROUP BY 1, 2, 3$$,
                               grace => '1 day', emit => 'on_time', early => 'emissions = 0', close_when => 'latest > 1000', paused => true);
SELECT windowing.create_stream('arrivals', $$SELECT window_start, count(*) FROM e, tumble(now(), '1000 years') GROUP BY 1$$, paused => true);
SELECT windowing.create_stream('leaders', $$SELECT DISTINCT ON (window_start) window_start, name, sum(v) FROM e JOIN names USING (k), tumble(ts, '1 hour')
                                            GROUP BY 1, 2 ORDER BY 1, 3 DESC, 2$$, changes => 'retracting', paused => true);
SELECT windowing.create_stream('slowest', $$SELECT window_start, count(*) FROM e, tumble(ts, '10 minutes') GROUP BY 1$$, clock_by => 'k', paused => true);
CREATE TABLE each_key (k text, window_start timestamptz, count bigint) PARTITION BY RANGE (window_start);
CREATE TABLE each_key_old PARTITION OF each_key FOR VALUES FROM (MINVALUE) TO ('2025-01-01 10:30Z');
CREATE TABLE each_key_new PARTITION OF each_key DEFAULT;
INSERT INTO each_key VALUES ('a', '2025-01-01 08:00Z', 99);
SELECT windowing.create_stream('each_key', $$SELECT k, window_start, count(*) FROM e, tumble(ts, '10 minutes') GROUP BY 1, 2$$,
                               clock_by => 'k', use_existing => true, paused => true);
CREATE TABLE f (k text, ts timestamptz);
SELECT windowing.create_stream('pairs', $$SELECT window_start, k, (event).m, f.ts
                                          FROM (SELECT (event).k, * FROM tumble(NULL::e, 'ts', '1 hour')) e
                                          LEFT JOIN (SELECT * FROM f, tumble(ts, '1 hour')) f USING (window_start, k)$$, paused => true);
INSERT INTO f VALUES ('a', '2025-01-01 10:30Z'), ('b', '2025-01-01 10:50Z');
CREATE FUNCTION refresh_all() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM windowing.refresh(stream) FROM windowing.streams ORDER BY name; END $$;
SELECT refresh_all();

INSERT INTO e (k, ts) VALUES ('a', '2025-01-01 09:00Z'), ('a', '2025-01-01 10:20Z'), ('b', '2025-01-01 10:45Z'), ('b', '2025-01-01 11:00Z');
SELECT refresh_all();

-- A late row, and a purged one, so that the source no longer says what the final windows do.
INSERT INTO e (k, ts) VALUES ('a', '2025-01-01 10:21Z');
SELECT refresh_all();
SELECT windowing.alter_stream('moods', since => '2025-01-01 09:30Z');
DELETE FROM e WHERE ts < '2025-01-01 10:00Z';
SELECT refresh_all();

-- Left pending: a late row, one for open windows, one of a second source, and a change to a joined table.
INSERT INTO f VALUES ('b', '2025-01-01 11:02Z');
UPDATE names SET name = 'last' WHERE k = 'b';
INSERT INTO e (k, ts, v) VALUES ('a', '2025-01-01 10:22Z', 2), ('b', '2025-01-01 11:01Z', 3);
