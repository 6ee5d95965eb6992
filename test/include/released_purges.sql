-- Streams whose sources lost rows under release 0.1.0, which kept no note of that.
--
-- That release runs this file, so it may use nothing newer.
CREATE FUNCTION january(day int) RETURNS timestamptz IMMUTABLE RETURN make_timestamp(2025, 1, day, 12, 0, 0) AT TIME ZONE 'UTC';

-- One value is stored as three types, since each type's aggregates are kept in their own way.  One is a
-- generated column, which that release names by an OID in the shape of a state.
CREATE TABLE readings (id int, ts timestamptz, as_int int, as_numeric numeric, as_float float8 GENERATED ALWAYS AS (as_int) STORED)
    PARTITION BY RANGE (ts);
CREATE TABLE readings_dropped PARTITION OF readings FOR VALUES FROM (january(1)) TO (january(5));
CREATE TABLE readings_detached PARTITION OF readings FOR VALUES FROM (january(5)) TO (january(10));
CREATE TABLE readings_rest PARTITION OF readings DEFAULT;

CREATE PROCEDURE add_reading(id int, ts timestamptz, value int) LANGUAGE sql AS $$
    INSERT INTO readings VALUES (id, ts, value, value);
$$;
CREATE PROCEDURE correct_reading(wrong_id int, value int) LANGUAGE sql AS $$
    UPDATE readings SET as_int = value, as_numeric = value WHERE id = wrong_id;
$$;

SELECT windowing.refresh(windowing.create_stream('monthly_' || type, format($$
    SELECT window_start, count(*), sum(as_%1$s), min(as_%1$s), max(as_%1$s), avg(as_%1$s)
    FROM readings, tumble(ts, '1 month') GROUP BY 1$$, type), on_late => 'repair', paused => true))
FROM unnest('{int,numeric,float}'::text[]) type;

-- The least value is in a partition that will go, and the greatest in the one that stays.
CALL add_reading(1, january(2), 10);
CALL add_reading(2, january(3), 30);
CALL add_reading(3, january(7), 50);
CALL add_reading(4, january(20), 40);
CALL add_reading(5, january(21), 20);
CALL add_reading(6, january(22), 90);

-- Of three final days, the first will lose all its rows, the second one row, and the third none.
CREATE TABLE payments (id int, ts timestamptz, amount int);
SELECT windowing.refresh(windowing.create_stream('daily', $$
    SELECT window_start, count(*), sum(amount) FROM payments, tumble(ts, '1 day') GROUP BY 1$$, on_late => 'repair', paused => true));
INSERT INTO payments VALUES (1, january(1), 1), (2, january(1), 2), (3, january(2), 3), (4, january(2), 4), (5, january(3), 5), (6, january(4), 6);

CREATE PROCEDURE refresh_all() LANGUAGE sql AS $$SELECT windowing.refresh(stream) FROM windowing.streams$$;
CALL refresh_all();

DROP TABLE readings_dropped;
ALTER TABLE readings DETACH PARTITION readings_detached;
DELETE FROM payments WHERE id <= 3;
CALL refresh_all();

-- That release recorded a local time in the late table as if it were in UTC.
SET TimeZone = 'Asia/Tokyo';
CREATE TABLE local_events (ts timestamp);
INSERT INTO local_events VALUES ('2025-01-01 12:00');
SELECT windowing.refresh(windowing.create_stream('local_hours', $$
    SELECT window_start, count(*) FROM local_events, tumble(ts, '1 hour') GROUP BY 1$$, paused => true));
INSERT INTO local_events VALUES ('2025-01-01 10:30');
SELECT windowing.refresh('local_hours');
