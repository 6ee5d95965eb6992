-- The share of each campaign's impressions that were clicked, by the hour in which they were
-- shown.  The two tables are filled separately, so a click may arrive before its impression.

-- There is no foreign key, which would refuse such a click.  The indexes let a new row of
-- either table find its match in the other.
CREATE TABLE impressions (id bigint PRIMARY KEY, campaign text, shown_at timestamptz);
CREATE TABLE ad_clicks (impression bigint, clicked_at timestamptz);
CREATE INDEX ON ad_clicks (impression);

-- The windows come from impressions, and the stream follows changes to ad_clicks as well.
-- The grace is how long an hour waits for its clicks.  DISTINCT makes a double click count once.
SELECT windowing.create_stream('click_through', $$
    SELECT campaign, window_start, count(DISTINCT i.id) AS shown, count(DISTINCT c.impression) AS clicked,
           round(100.0 * count(DISTINCT c.impression) / count(DISTINCT i.id)) AS percent
    FROM impressions i LEFT JOIN ad_clicks c ON c.impression = i.id, tumble(shown_at, '1 hour')
    GROUP BY campaign, window_start $$, grace => '30 minutes');

-- The click on impression 4 is here first, and counts for nothing yet.
INSERT INTO impressions VALUES (1, 'boots', '2025-03-01 12:10Z'), (2, 'boots', '2025-03-01 12:20Z'), (3, 'boots', '2025-03-01 12:30Z');
INSERT INTO ad_clicks VALUES (4, '2025-03-01 12:41Z');
SELECT windowing.refresh('click_through');
SELECT * FROM click_through;

INSERT INTO impressions VALUES (4, 'boots', '2025-03-01 12:40Z');
SELECT windowing.refresh('click_through');
SELECT * FROM click_through;

-- The usual order works too.  This double click comes after the hour, but within its grace.
INSERT INTO ad_clicks VALUES (3, '2025-03-01 13:05:00Z'), (3, '2025-03-01 13:05:01Z');
SELECT windowing.advance('click_through', '2025-03-01 13:30Z');
SELECT * FROM click_through;

-- The hour is now final, so another click leaves it alone.  verify() shows what it missed.
INSERT INTO ad_clicks VALUES (1, '2025-03-01 13:45Z');
SELECT windowing.refresh('click_through');
SELECT key, stored -> 'clicked' AS stored, expected -> 'clicked' AS expected FROM windowing.verify('click_through');
