-- Visits that end after 30 quiet minutes, with their distinct pages and their actions in order.

CREATE TABLE clicks (visitor int, at timestamptz, page text, action text);
CREATE INDEX ON clicks (visitor, at);

SELECT windowing.create_stream('visits', $$
    SELECT visitor, window_start, window_end, count(DISTINCT page) AS pages, array_agg(action ORDER BY at) AS actions
    FROM clicks, session(at, '30 minutes')
    GROUP BY visitor, window_start, window_end $$, grace => '1 hour');

INSERT INTO clicks VALUES (7, '2025-03-01 09:00Z', '/shoes', 'view'), (7, '2025-03-01 09:50Z', '/cart', 'pay');
SELECT windowing.refresh('visits');
SELECT * FROM visits ORDER BY window_start;

-- A click that comes late bridges the two.
INSERT INTO clicks VALUES (7, '2025-03-01 09:25Z', '/shoes', 'add');
SELECT windowing.refresh('visits');
SELECT * FROM visits ORDER BY window_start;

DELETE FROM clicks WHERE action = 'add';
SELECT windowing.refresh('visits');
SELECT * FROM visits ORDER BY window_start;
