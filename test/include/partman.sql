-- A chain of shops keeps a few days of orders, and its figures for ever.
--
-- Each change goes to the orders, and to an archive for each stream that should count it.
-- The archive is never purged, so plain SQL over it gives what the streams must show.
CREATE SCHEMA partman;
CREATE EXTENSION pg_partman SCHEMA partman;

CREATE TABLE orders (
    id bigint, placed_at timestamptz, shop int, customer int, amount numeric,
    PRIMARY KEY (id, placed_at)) PARTITION BY RANGE (placed_at);
CREATE SEQUENCE order_ids;

CREATE FUNCTION first_day() RETURNS date RETURN date '2025-01-10';

-- pg_partman starts with partitions around today.  These make way for one in the past,
-- from which its maintenance goes on as rows arrive.
DO $$
DECLARE
    child text;
BEGIN
    IF (SELECT extversion < '5' FROM pg_extension WHERE extname = 'pg_partman') THEN
        PERFORM partman.create_parent('public.orders', 'placed_at', 'native', 'daily');
    ELSE
        PERFORM partman.create_parent('public.orders', 'placed_at', '1 day');
    END IF;
    PERFORM partman.create_partition_time('public.orders', ARRAY[first_day()::timestamptz]);
    FOR child IN SELECT partition_tablename FROM partman.show_partitions('public.orders') OFFSET 1 LOOP
        EXECUTE format('DROP TABLE %I', child);
    END LOOP;
END $$;

CREATE TABLE rollups (stream text, unit text, grace interval, on_late text);
INSERT INTO rollups VALUES
    ('by_minute', 'minute', '2 hours', 'record'),
    ('by_day', 'day', '12 hours', 'repair'),
    ('by_month', 'month', '5 days', 'record');

SELECT windowing.create_stream(stream, format($$
    SELECT shop, window_start, sum(amount) AS total, count(DISTINCT customer) AS customers,
           percentile_cont(0.95) WITHIN GROUP (ORDER BY amount) AS p95
    FROM orders, tumble(placed_at, '1 %s') GROUP BY 1, 2$$, unit), grace => grace, on_late => on_late, late_deletes => true)
FROM rollups;

SELECT windowing.create_stream('by_day_from_minutes', $$
    SELECT shop, day.window_start, sum(total) AS total, max(customers) AS customers,
           percentile_cont(0.95) WITHIN GROUP (ORDER BY total) AS p95
    FROM by_minute, tumble(by_minute.window_start, '1 day') day GROUP BY 1, 2$$);

CREATE PROCEDURE refresh_all() LANGUAGE sql AS $$
    SELECT windowing.refresh(stream) FROM windowing.streams ORDER BY name;
$$;

-- The streams' clock, and the time before which pg_partman has taken the partitions away.
CREATE TABLE times (clock timestamptz, purged_before timestamptz);
INSERT INTO times VALUES ('-infinity', '-infinity');

CREATE TABLE planned (operation text, LIKE orders);
CREATE TABLE archive (stream text, LIKE orders);
CREATE TABLE expected_late (stream text, operation text, id bigint, reason text);

-- Keep today and the three days before.  Retention goes by the wall clock, so it is
-- lengthened by how long ago the simulated day was.
CREATE PROCEDURE maintain(today date, keep_tables boolean) LANGUAGE sql AS $$
    UPDATE partman.part_config SET retention = now() - (today - 3 + time '12:00'), retention_keep_table = keep_tables;
    SELECT partman.run_maintenance();
    UPDATE times SET purged_before = today - 3;
$$;

CREATE PROCEDURE plan_order(placed_at timestamptz) LANGUAGE sql AS $$
    INSERT INTO planned
    VALUES ('INSERT', nextval('order_ids'), placed_at, floor(random() * 3), floor(random() * 2000), round(random()::numeric * 100, 2));
$$;

-- Orders come in bursts, so that a minute has several.  The last is just before midnight.
CREATE PROCEDURE plan_new_orders(today date) LANGUAGE plpgsql AS $$
BEGIN
    FOR hour IN 0 .. 23 LOOP
        FOR i IN 1 .. 8 LOOP
            CALL plan_order(today + make_time(hour, 58, 0) + random() * interval '119 seconds');
        END LOOP;
    END LOOP;
END $$;

-- In each span of time before the clock, add late orders, and update and delete others.
-- The longest span reaches the default partition, and the month before.
CREATE PROCEDURE plan_corrections() LANGUAGE plpgsql AS $$
DECLARE
    clock timestamptz := (SELECT clock FROM times);
    span interval;
    earliest timestamptz;
BEGIN
    FOREACH span IN ARRAY '{90 minutes, 2 days, 5 days, 14 days}'::interval[] LOOP
        earliest := greatest(clock - span, first_day());
        FOR i IN 1 .. 3 LOOP
            CALL plan_order(earliest + random() * (clock - earliest));
        END LOOP;

        INSERT INTO planned
        SELECT CASE WHEN random() < 0.6 THEN 'UPDATE' ELSE 'DELETE' END, id, placed_at,
               floor(random() * 3), floor(random() * 2000), amount + 1
        FROM orders WHERE placed_at >= earliest AND id NOT IN (SELECT id FROM planned)
        ORDER BY span = '14 days' AND tableoid = 'orders_default'::regclass DESC, random() LIMIT 3;
    END LOOP;
END $$;

CREATE PROCEDURE change_orders() LANGUAGE sql AS $$
    INSERT INTO orders SELECT id, placed_at, shop, customer, amount FROM planned WHERE operation = 'INSERT';
    UPDATE orders o SET shop = p.shop, customer = p.customer, amount = p.amount FROM planned p WHERE p.id = o.id AND operation = 'UPDATE';
    DELETE FROM orders WHERE id IN (SELECT id FROM planned WHERE operation = 'DELETE');
$$;

-- For each stream, why a planned change should not count there, or NULL if it should.
CREATE VIEW verdicts AS
SELECT stream, planned.*,
       CASE WHEN clock < date_trunc(unit, placed_at) + ('1 ' || unit)::interval + grace THEN NULL
            WHEN on_late = 'record' THEN 'late'
            WHEN placed_at < purged_before THEN 'purged' END AS reason
FROM planned, rollups, times;

-- Here and below, compiling a query would take far longer than running it.
CREATE PROCEDURE change_archive() LANGUAGE sql SET jit = off AS $$
    DELETE FROM archive WHERE (stream, id) IN (SELECT stream, id FROM verdicts WHERE reason IS NULL);
    INSERT INTO archive SELECT stream, id, placed_at, shop, customer, amount FROM verdicts WHERE reason IS NULL AND operation <> 'DELETE';
    INSERT INTO expected_late SELECT stream, operation, id, reason FROM verdicts WHERE reason IS NOT NULL;
    UPDATE times SET clock = greatest(clock, (SELECT max(placed_at) FROM planned));
    DELETE FROM planned;
$$;

CREATE VIEW figures AS
SELECT 'by_minute' AS stream, * FROM by_minute UNION ALL
SELECT 'by_day', * FROM by_day UNION ALL
SELECT 'by_month', * FROM by_month UNION ALL
SELECT 'by_day_from_minutes', * FROM by_day_from_minutes;

CREATE VIEW expected_figures AS
WITH direct AS (
    SELECT stream, shop, start, sum(amount) AS total, count(DISTINCT customer) AS customers,
           percentile_cont(0.95) WITHIN GROUP (ORDER BY amount),
           clock >= start + ('1 ' || unit)::interval + grace AS is_final
    FROM archive JOIN rollups USING (stream), times, date_trunc(unit, placed_at) start
    GROUP BY stream, shop, start, unit, grace, clock)
SELECT * FROM direct
UNION ALL
SELECT 'by_day_from_minutes', shop, day, sum(total), max(customers), percentile_cont(0.95) WITHIN GROUP (ORDER BY total),
       clock >= day + interval '1 day' + grace
FROM direct JOIN rollups USING (stream), times, date_trunc('day', start) day
WHERE stream = 'by_minute' GROUP BY shop, day, grace, clock;

CREATE VIEW late AS
SELECT stream, operation, (coalesce(data, old_data)->>'id')::bigint AS id, reason
FROM (SELECT 'by_minute' AS stream, * FROM by_minute_late UNION ALL
      SELECT 'by_day', * FROM by_day_late UNION ALL
      SELECT 'by_month', * FROM by_month_late UNION ALL
      SELECT 'by_day_from_minutes', * FROM by_day_from_minutes_late) records;

-- The rows that only one of two tables or views has.
CREATE FUNCTION mismatches(got regclass, expected regclass) RETURNS SETOF text LANGUAGE plpgsql SET jit = off AS $$
BEGIN
    RETURN QUERY EXECUTE format($q$
        WITH got AS (TABLE %s), expected AS (TABLE %s)
        SELECT 'unexpected ' || r::text FROM (TABLE got EXCEPT ALL TABLE expected) r
        UNION ALL
        SELECT 'missing ' || r::text FROM (TABLE expected EXCEPT ALL TABLE got) r
        LIMIT 20$q$, got, expected);
END $$;
