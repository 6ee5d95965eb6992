-- The ten most read articles of the past hour, every quarter of an hour.  The stream keeps
-- a count for every article, and its table has only the first ten of each window.

CREATE TABLE readings (article text, at timestamptz);

-- The rank is partitioned by the window, so no window depends on another.  Ordering by the
-- article too settles ties.
SELECT windowing.create_stream('trending', $$
    SELECT * FROM (
        SELECT window_end, row_number() OVER (PARTITION BY window_end ORDER BY count(*) DESC, article) AS place,
               article, count(*) AS readers
        FROM readings, hop(at, '1 hour', '15 minutes')
        GROUP BY article, window_end) ranked
    WHERE place <= 10 $$);

-- Twelve articles: "story-1" is read once, "story-2" twice, and so on.
INSERT INTO readings SELECT 'story-' || n, '2025-03-01 12:05Z' FROM generate_series(1, 12) n, generate_series(1, n);
SELECT windowing.refresh('trending');
SELECT place, article, readers FROM trending WHERE window_end = '2025-03-01 13:00Z' ORDER BY place;

-- "story-1" takes off.  It enters with its earlier reader counted, and "story-3" drops out.
INSERT INTO readings SELECT 'story-1', '2025-03-01 12:50Z' FROM generate_series(1, 20);
SELECT windowing.refresh('trending');
SELECT place, article, readers FROM trending WHERE window_end = '2025-03-01 13:00Z' ORDER BY place;

-- The hour up to 13:15 starts after the readings of 12:05.
SELECT place, article, readers FROM trending WHERE window_end = '2025-03-01 13:15Z' ORDER BY place;
