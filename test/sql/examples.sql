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
