-- Usage for each month in the customer's own time zone.  Once a month is final, usage
-- that is reported late is recorded, and does not change what was billed.

CREATE TABLE customers (id int PRIMARY KEY, zone text);
CREATE TABLE usage (id bigserial PRIMARY KEY, customer int REFERENCES customers, at timestamptz, units bigint);
INSERT INTO customers VALUES (1, 'America/New_York'), (2, 'Asia/Tokyo');

SELECT windowing.create_stream('monthly', $$
    SELECT customer, zone, window_start, window_end, to_char(window_start AT TIME ZONE zone, 'FMMonth') AS month, sum(units) AS units
    FROM usage JOIN customers c ON c.id = customer, tumble(at, '1 month', zone)
    GROUP BY customer, zone, window_start, window_end $$, grace => '2 days');

INSERT INTO usage (customer, at, units) VALUES (1, '2025-03-31 20:00Z', 100), (2, '2025-03-31 20:00Z', 100);
SELECT windowing.advance('monthly', '2025-04-04 00:00Z');

INSERT INTO usage (customer, at, units) VALUES (1, '2025-03-30 12:00Z', 7);
SELECT windowing.refresh('monthly');

SELECT customer, zone, month, units, is_final FROM monthly ORDER BY customer;
SELECT reason, data FROM monthly_late;
