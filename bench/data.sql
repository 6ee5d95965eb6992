-- 5M rows, 100 keys, 24 hours.  Values are quarters, so that sums are exact in any order.
CREATE EXTENSION IF NOT EXISTS windowing;
SELECT setseed(0);
CREATE UNLOGGED TABLE events AS
SELECT timestamptz '2025-01-01' + i * interval '17280 us' AS ts, floor(random() * 100)::int AS k, floor(random() * 40000) / 4 AS v
FROM generate_series(0, 4999999) i;
VACUUM (FREEZE, ANALYZE) events;
