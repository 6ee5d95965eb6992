-- A latency dashboard: requests, errors and p95 for each minute and route, from a
-- table partitioned by day.  The results outlive the partitions.

CREATE TABLE requests (at timestamptz NOT NULL, route text, status int, ms float8) PARTITION BY RANGE (at);
CREATE TABLE requests_0301 PARTITION OF requests FOR VALUES FROM ('2025-03-01Z') TO ('2025-03-02Z');
CREATE TABLE requests_0302 PARTITION OF requests FOR VALUES FROM ('2025-03-02Z') TO ('2025-03-03Z');

SELECT windowing.create_stream('latency', $$
    SELECT route, window_start, count(*) AS requests, count(*) FILTER (WHERE status >= 500) AS errors,
           percentile_cont(0.95) WITHIN GROUP (ORDER BY ms) AS p95
    FROM requests, tumble(at, '1 minute')
    GROUP BY route, window_start $$, grace => '2 minutes');

INSERT INTO requests SELECT '2025-03-01 12:00:30Z', '/cart', CASE WHEN i > 18 THEN 503 ELSE 200 END, i FROM generate_series(1, 20) i;
INSERT INTO requests VALUES ('2025-03-01 12:02:10Z', '/cart', 200, 7), ('2025-03-02 08:00:00Z', '/cart', 200, 5);
SELECT windowing.refresh('latency');

DROP TABLE requests_0301;
SELECT windowing.refresh('latency');

-- A minute with no requests has no row, so fill the gaps when reading.
SELECT s.window_start, coalesce(requests, 0) AS requests, coalesce(errors, 0) AS errors, p95::numeric(6, 2), is_final
FROM window_series('2025-03-01 12:00Z', '2025-03-01 12:03Z', '1 minute') s
LEFT JOIN latency l ON l.window_start = s.window_start AND route = '/cart'
ORDER BY 1;
