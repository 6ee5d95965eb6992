-- The scripts in examples/, with the worker running.
\set ECHO none
\i test/include/setup.sql
SET client_min_messages = warning;
\i examples/latency.sql
\i examples/candles.sql
\i examples/web_sessions.sql
\i examples/billing.sql
\i examples/log_counts.sql
\i examples/login_alert.sql
\i examples/trending.sql
\i examples/click_through.sql
\i examples/fleet.sql

-- For each example, what explain() says is read again is what rows_reread then shows.
\i test/include/rereads.sql
\pset format unaligned
SELECT stream, event, tried.* FROM (VALUES
    ('latency', 'an insert', $$INSERT INTO requests VALUES ('2025-03-02 08:00:01Z', '/cart', 200, 9)$$),
    ('latency', 'an update or a delete', $$DELETE FROM requests WHERE ms = 9$$),
    ('latency', 'a late row', $$INSERT INTO requests VALUES ('2025-03-02 01:00Z', '/cart', 200, 9)$$),
    ('candles_1m', 'an insert', $$INSERT INTO trades VALUES (5, 'ACME', '2025-03-03 14:30:50Z', 20)$$),
    ('candles_1m', 'an update or a delete', $$DELETE FROM trades WHERE id = 5$$),
    ('candles_1h', 'an update or a delete', $$DELETE FROM trades WHERE id = 4$$),
    ('candles_1d', 'an update or a delete', $$DELETE FROM trades WHERE id = 1$$),
    ('visits', 'an insert', $$INSERT INTO clicks VALUES (7, '2025-03-01 09:55Z', '/cart', 'leave')$$),
    ('visits', 'an update or a delete', $$DELETE FROM clicks WHERE action = 'leave'$$),
    ('monthly', 'an insert', $$INSERT INTO usage (event, customer, at, units) VALUES ('e', 1, '2025-04-05Z', 1), ('e', 1, '2025-04-05Z', 2)$$),
    ('monthly', 'an update or a delete', $$DELETE FROM usage WHERE units = 2$$),
    ('monthly', 'a change to test.customers', $$UPDATE customers SET plan = 'basic'$$),
    ('log_counts', 'an insert', $$INSERT INTO logs VALUES ('api', 1)$$),
    ('log_counts', 'an update or a delete', $$DELETE FROM logs$$),
    ('failed_logins', 'an insert', $$INSERT INTO logins VALUES ('root', '2025-03-01 12:06Z', false)$$),
    ('failed_logins', 'an update or a delete', $$DELETE FROM logins$$),
    ('trending', 'an insert', $$INSERT INTO readings VALUES ('story-2', '2025-03-01 12:51Z')$$),
    ('trending', 'an update or a delete', $$DELETE FROM readings WHERE article = 'story-2'$$),
    ('click_through', 'an insert', $$INSERT INTO impressions VALUES (5, 'boots', '2025-03-01 13:50Z')$$),
    ('click_through', 'a change to test.ad_clicks', $$INSERT INTO ad_clicks VALUES (5, '2025-03-01 13:51Z')$$),
    ('click_through', 'an update or a delete', $$DELETE FROM impressions WHERE id = 5$$),
    ('fleet_hourly', 'an insert', $$INSERT INTO reports VALUES ('van', 1740916800001, 8)$$),
    ('fleet_hourly', 'an update or a delete', $$DELETE FROM reports WHERE celsius = 8$$)) changes(stream, event, change),
    try_change(stream::regclass, event, change) tried;
