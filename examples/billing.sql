-- A bill for each month in the customer's own time zone.  An event that is sent twice counts
-- once, and an open month is priced by the customer's current plan.  Once a month is final,
-- neither a new plan nor usage that is reported late changes what was billed.

CREATE TABLE plans (name text PRIMARY KEY, unit_price numeric);
CREATE TABLE customers (id int PRIMARY KEY, zone text, plan text REFERENCES plans);
INSERT INTO plans VALUES ('basic', 0.10), ('bulk', 0.06);
INSERT INTO customers VALUES (1, 'America/New_York', 'basic'), (2, 'Asia/Tokyo', 'basic');

-- The sender names each event, and a retry has the same name and time.  The index finds the
-- usage of a customer whose row has changed.
CREATE TABLE usage (id bigserial PRIMARY KEY, event text, customer int REFERENCES customers, at timestamptz, units bigint);
CREATE INDEX ON usage (customer);

-- The subquery makes one row of all the copies of an event, and the rest adds those up.
SELECT windowing.create_stream('monthly', $$
    SELECT customer, zone, plan, window_start, window_end, to_char(window_start AT TIME ZONE zone, 'FMMonth') AS month,
           sum(units) AS units, sum(units * unit_price) AS amount
    FROM (SELECT customer, zone, plan, event, window_start, window_end, max(units) AS units
          FROM usage JOIN customers c ON c.id = customer, tumble(at, '1 month', zone)
          GROUP BY customer, zone, plan, event, window_start, window_end) once
    JOIN plans ON name = plan
    GROUP BY customer, zone, plan, window_start, window_end $$, grace => '2 days');

-- At this moment it is still March in New York, and already April in Tokyo.
INSERT INTO usage (event, customer, at, units) VALUES ('a', 1, '2025-03-31 20:00Z', 100), ('b', 2, '2025-03-31 20:00Z', 100);
SELECT windowing.refresh('monthly');

-- Event "a" is retried, and "c" is new.
INSERT INTO usage (event, customer, at, units) VALUES ('a', 1, '2025-03-31 20:00Z', 100), ('c', 1, '2025-03-31 21:00Z', 50);
SELECT windowing.advance('monthly', '2025-04-04 00:00Z');
SELECT customer, zone, month, plan, units, amount, is_final FROM monthly ORDER BY customer;

-- Both customers change plan.  April is priced again, and March stands.
UPDATE customers SET plan = 'bulk';
SELECT windowing.refresh('monthly');

-- Usage for March that comes now is recorded, and not billed.
INSERT INTO usage (event, customer, at, units) VALUES ('d', 1, '2025-03-30 12:00Z', 7);
SELECT windowing.refresh('monthly');

SELECT customer, zone, month, plan, units, amount, is_final FROM monthly ORDER BY customer;
SELECT reason, data FROM monthly_late;
