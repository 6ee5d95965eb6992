-- Late rows, purges and changes to the followed table that gives the key, mixed at random under on_late => 'repair'.
-- Whatever key a ticket counts under, it must count once in each of its windows, or be in the late table.
\set ECHO none
\i test/include/setup.sql
\set ECHO all
CREATE TABLE teams AS SELECT id, 'team ' || id AS name FROM generate_series(1, 3) id;
CREATE TABLE tickets (id int PRIMARY KEY, team int, ts timestamptz);
CREATE INDEX ON tickets (ts);
CREATE TABLE tickets_ever (LIKE tickets);
CREATE TABLE outcomes (generator text, seed int, wrong_windows bigint, repaired bigint, refused bigint);

-- Most tickets are on time or up to seven hours late.  Only those whose windows are all final are purged.
CREATE PROCEDURE make_change(ticket int) LANGUAGE plpgsql AS $$
DECLARE
    clock timestamptz := (SELECT coalesce(max(ts), at('06:00')) FROM tickets_ever);
    choice float8 := random();
    any_team int := 1 + floor(random() * 3);
    opened timestamptz := clock + random() * CASE WHEN choice < 0.4 THEN interval '40 minutes' ELSE '-7 hours' END;
BEGIN
    IF choice < 0.75 THEN
        INSERT INTO tickets VALUES (ticket, any_team, opened);
        INSERT INTO tickets_ever VALUES (ticket, any_team, opened);
    ELSIF choice < 0.9 THEN
        UPDATE teams SET name = 'team ' || floor(random() * 6) WHERE id = any_team;
    ELSE
        PERFORM windowing.refresh('by_team');
        DELETE FROM tickets WHERE id = (SELECT max(id) FROM tickets WHERE ts < clock - interval '3 hours');
        PERFORM windowing.refresh('by_team');
    END IF;
END $$;

-- With one window for each ticket, a refused one is also sure not to count.
CREATE FUNCTION wrong_windows(generator text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    wrong bigint;
BEGIN
    EXECUTE format('
        SELECT count(*)
        FROM (SELECT window_start, window_end, count(*) AS written FROM tickets_ever, %s GROUP BY 1, 2) written
             FULL JOIN (SELECT window_start, window_end, sum(n) AS n FROM by_team GROUP BY 1, 2) shown USING (window_start, window_end),
             coalesce(n, 0) counted,
             LATERAL (SELECT count(*) AS refused FROM by_team_late WHERE event_time >= window_start AND event_time < window_end) late
        WHERE coalesce(written, 0) NOT BETWEEN counted + CASE WHEN $1 THEN refused ELSE 0 END AND counted + refused', generator)
    INTO wrong USING generator LIKE 'tumble%';
    RETURN wrong;
END $$;

CREATE PROCEDURE trial(generator text, seed int) LANGUAGE plpgsql AS $$
DECLARE
    wrong bigint := 0;
BEGIN
    PERFORM setseed(seed / 1000.0);
    PERFORM windowing.refresh(windowing.create_stream('by_team', format('
        SELECT name, window_start, window_end, count(*) AS n FROM tickets JOIN teams ON teams.id = team, %s GROUP BY 1, 2, 3', generator),
        on_late => 'repair', paused => true));
    FOR ticket IN 1..100 LOOP
        CALL make_change(ticket);
        CONTINUE WHEN random() < 0.5 AND ticket < 100;
        COMMIT;
        PERFORM windowing.refresh('by_team');
        wrong := wrong + wrong_windows(generator);
    END LOOP;
    INSERT INTO outcomes SELECT generator, seed, wrong, rows_late - refused, refused
    FROM windowing.streams, (SELECT count(*) AS refused FROM by_team_late) late WHERE stream = to_regclass('by_team');
    DROP TABLE by_team;
    TRUNCATE tickets, tickets_ever;
END $$;

SELECT allow_cache_discards(false) \gset
\set ECHO none
SELECT format('CALL trial(%L, %s)', generator, seed)
FROM generate_series(1, 5) seed,
     unnest(ARRAY[$$tumble(ts, '1 hour')$$, $$hop(ts, '2 hours', '30 minutes')$$, $$cumulate(ts, '2 hours', '30 minutes')$$]) generator \gexec
\set ECHO all
SELECT generator, array_agg(seed) FILTER (WHERE wrong_windows > 0) AS failed_seeds,
       sum(repaired) > 0 AS some_repaired, sum(refused) > 0 AS some_refused
FROM outcomes GROUP BY 1 ORDER BY 1;
