-- Each kind of window, on each type of time, and bad arguments.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
SELECT * FROM tumble(at('10:07'), '5 minutes');
SELECT * FROM tumble(timestamp '2025-01-01 10:07', '5 minutes', origin => '2025-01-01 00:01');
SELECT tumble(at('10:07'), '5 minutes'), generate_series(1, 2);
SELECT * FROM tumble(date '2025-01-01', '1 week');
SELECT * FROM tumble(date '2025-01-01', '1 week', origin => '2024-01-01');
SELECT * FROM hop(at('10:07'), '10 minutes', '4 minutes');
SELECT * FROM cumulate(at('10:25'), '1 hour', '20 minutes');

-- Rows exactly one gap apart join.  A NULL key is a key; a NULL or infinite time is in no window.
CREATE TABLE t (k int, ts timestamptz);
INSERT INTO t VALUES (1, at('10:00')), (1, at('10:30')), (1, at('11:00:00.000001')), (NULL, at('10:15')),
                     (1, NULL), (1, 'infinity'), (1, '-infinity');
SELECT k, window_start, window_end, count(*) FROM t, session(ts, '30 minutes') GROUP BY 1, 2, 3 ORDER BY 1, 2;
SELECT count(*) FROM t, tumble(ts, '1 hour');
SELECT window_start::time, window_end::time, count(*)
FROM unnest(ARRAY[at('00:00:08'), at('00:00:09.2'), at('00:00:12.4')]) ts, sliding(ts, '5 s')
GROUP BY window_start, window_end ORDER BY window_start;
SELECT window_start, count(*) FROM (VALUES (date '2025-01-01')) v (d), session(d, '2 days') GROUP BY 1;

-- Calendars.  The connection's zone changes nothing.
SET TimeZone = 'Asia/Kathmandu';
SELECT window_start AT TIME ZONE 'UTC' AS utc_start, window_end - window_start AS length
FROM unnest('{2025-11-02 07:20Z, 2025-11-02 08:20Z}'::timestamptz[]) ts, tumble(ts, '1 hour', 'America/Denver')
UNION ALL SELECT window_start AT TIME ZONE 'UTC', window_end - window_start FROM tumble(timestamptz '2025-11-02 12:00Z', '24 hours', 'America/Denver')
UNION ALL SELECT window_start AT TIME ZONE 'UTC', window_end - window_start FROM tumble(timestamptz '2025-03-09 12:00Z', '1 day', 'america/denver')
UNION ALL SELECT window_start AT TIME ZONE 'UTC', window_end - window_start FROM tumble(timestamptz '2025-03-09 12:00Z', '1 day');
SET TimeZone = 'UTC';
SELECT d, w.* FROM unnest('{2025-03-05, 2025-03-31, 2024-02-29}'::date[]) d, tumble(d, '1 month', origin => '2025-01-31') w;
SELECT * FROM hop(date '2025-05-10', '1 year', '6 months');
SELECT z, w.* FROM unnest('{America/New_York, Asia/Tokyo, NULL}'::text[]) z, tumble(timestamptz '2025-03-31 20:00Z', '1 month', z) w;

-- Before 1970, and at the ends of the range.
SELECT * FROM tumble(timestamptz '1969-12-31 23:59:59.999999Z', '7 minutes')
UNION ALL SELECT * FROM tumble(timestamptz '0044-03-15 12:00Z BC', '1 year')
UNION ALL SELECT * FROM tumble(timestamptz '4714-11-24 00:00Z BC', '1 day')
UNION ALL SELECT * FROM tumble(timestamptz '294276-12-30 12:00Z', '1 day');
SELECT error_of('SELECT * FROM ' || call) FROM unnest(ARRAY[
    $$tumble(timestamptz '294276-12-31 12:00Z', '1 day')$$,
    $$tumble(timestamptz '294276-12-31 12:00Z', '1 year', 'Pacific/Auckland')$$,
    $$hop(timestamptz '4714-11-24 00:00Z BC', '2 days', '1 day')$$,
    $$tumble(timestamptz '4714-11-24 00:00Z BC', '1 month', 'America/Denver')$$,
    $$tumble(date '5000000-01-01', '1 day')$$,
    $$(SELECT count(*) FROM unnest('{294276-12-31 23:59Z}'::timestamptz[]) ts, session(ts, '1 hour') GROUP BY window_end) s$$]) call \g (format=unaligned tuples_only)

-- Bad arguments, and likely slips.
SELECT error_of('SELECT * FROM ' || call) FROM unnest(ARRAY[
    $$tumble(now(), '0')$$, $$tumble(now(), '-1 hour')$$, $$tumble(now(), '1 month 1 day')$$, $$tumble(now(), '20000 years')$$,
    $$tumble(now(), '1 day', 'Mars/Olympus')$$, $$tumble(localtimestamp, '1 day', 'Europe/Paris')$$,
    $$tumble(current_date, '1 day', 'UTC')$$, $$tumble(now(), '1 day', origin => 'infinity')$$,
    $$hop(now(), '1 minute', '1 hour')$$, $$hop(now(), '1 year', '1 second')$$, $$cumulate(now(), '1 hour', '7 minutes')$$,
    $$tumble(now(), '1 week', '2024-01-01')$$, $$tumble(now(), '1 week', timestamp '2024-01-01')$$,
    $$sliding(now(), '1 hour', '1 minute')$$, $$tumble('2025-01-01 10:00', '1 day', 'Europe/Paris')$$,
    $$(SELECT count(*) FROM t, session(ts, '1 month') GROUP BY window_start) s$$,
    $$t, session(ts, '1 hour')$$]) call \g (format=unaligned tuples_only)

-- Untyped literals and named arguments resolve; any spelling of an interval works.
SELECT (SELECT count(*) FROM tumble('2025-01-01 10:00Z', 'PT5M')) AS literal,
       (SELECT count(*) FROM hop(size => '1:00', slide => '1 hour -30 min', ts => now(), timezone => 'Europe/Paris')) AS named,
       (SELECT count(*) FROM cumulate('2025-01-01 00:00Z', '1 hour', step => '0.25 h')) AS mixed,
       (SELECT count(*) FROM tumble(now(), NULL)) AS null_size;

-- A set that is abandoned part way does not disturb the next.
SELECT (SELECT hop(ts, '1 hour', '20 minutes') LIMIT 1) FROM unnest(ARRAY[at('10:00'), at('12:00')]) ts;
