-- A model of a stream in plain SQL, which uses nothing of the extension, and a
-- driver that makes the same random changes to both.  Times are whole microseconds
-- after 2025-01-01, so that rows often fall exactly on a bound.

DO 'BEGIN PERFORM allow_cache_discards(false); END';

CREATE FUNCTION instant(t bigint) RETURNS timestamptz IMMUTABLE RETURN at('00:00') + t * interval '1 microsecond';

CREATE TABLE source (id int PRIMARY KEY, k int, t int, ts timestamptz, v int, unread int);
CREATE INDEX ON source (ts);
CREATE TABLE counted (id int);                       -- for sessions: rows in open ones
CREATE TABLE windows (k int, s int, e int, n bigint, total bigint, high int, list int[], is_final boolean);
CREATE TABLE late (operation text, id int, reason text);
CREATE TABLE model (kind text, grace int, clock int, repairs boolean);

CREATE FUNCTION is_final(e int) RETURNS boolean STABLE RETURN (
    SELECT coalesce(CASE WHEN kind IN ('session', 'sliding') THEN clock > e + grace ELSE clock >= e + grace END, false) FROM model);

-- The grid windows that hold a time.
CREATE FUNCTION grid(t int) RETURNS TABLE (s int, e int) STABLE BEGIN ATOMIC
    SELECT s, s + 10 FROM model, generate_series(t / 10 * 10, t, 10) s WHERE kind = 'tumble'
    UNION ALL SELECT s, s + 10 FROM model, generate_series(t - 9, t) s WHERE kind = 'hop' AND s % 4 = 0
    UNION ALL SELECT t / 12 * 12, e FROM model, generate_series(t / 12 * 12 + 4, t / 12 * 12 + 12, 4) e WHERE kind = 'cumulate' AND e > t;
END;

-- Every window that the rows make, final or not.
CREATE VIEW members AS
    SELECT k, s, e, v FROM source, grid(t)
    UNION ALL
    SELECT k, min(t) OVER w, max(t) OVER w + 5, v
    FROM (SELECT *, count(*) FILTER (WHERE starts) OVER (PARTITION BY k ORDER BY t) AS number
          FROM (SELECT k, t, v, t - lag(t) OVER (PARTITION BY k ORDER BY t) > 5 AS starts
                FROM source, model WHERE kind = 'session' AND t IS NOT NULL AND (repairs OR id IN (TABLE counted))) r) r
    WINDOW w AS (PARTITION BY k, number)
    UNION ALL
    SELECT w.k, s, s + 6, v
    FROM (SELECT DISTINCT k, unnest(ARRAY[t - 6, t + 1]) AS s FROM source, model WHERE kind = 'sliding') w
    JOIN source r ON r.k IS NOT DISTINCT FROM w.k AND t BETWEEN s AND s + 6;

-- Why a row is late, or NULL.  "windows" is as the last step left it.
CREATE FUNCTION lateness(key int, t int) RETURNS text STABLE RETURN (
    SELECT CASE
        WHEN t IS NULL THEN 'no_time'
        WHEN kind = 'sliding' THEN CASE WHEN is_final(t + 6) THEN 'late' WHEN is_final(t) THEN 'partly_late' END
        WHEN kind <> 'session' THEN (SELECT CASE WHEN bool_and(is_final(e)) THEN 'late' WHEN bool_or(is_final(e)) THEN 'partly_late' END FROM grid(t))
        WHEN EXISTS (SELECT FROM windows w WHERE k IS NOT DISTINCT FROM key AND NOT w.is_final AND t BETWEEN s AND e) THEN NULL
        WHEN is_final(t + 5) OR EXISTS (SELECT FROM windows w WHERE k IS NOT DISTINCT FROM key AND w.is_final AND t <= e) THEN 'late'
    END FROM model);

CREATE FUNCTION judge() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    new_reason text := CASE WHEN TG_OP <> 'DELETE' THEN lateness(NEW.k, NEW.t) END;
    old_reason text := CASE WHEN TG_OP = 'UPDATE' THEN nullif(lateness(OLD.k, OLD.t), 'no_time') END;
BEGIN
    IF (OLD.id, OLD.k, OLD.t, OLD.v) IS NOT DISTINCT FROM (NEW.id, NEW.k, NEW.t, NEW.v) THEN
        RETURN NULL;
    END IF;
    DELETE FROM counted WHERE id = OLD.id;
    INSERT INTO counted SELECT NEW.id WHERE TG_OP <> 'DELETE' AND new_reason IS NULL;
    INSERT INTO late SELECT TG_OP, NEW.id, coalesce(new_reason, old_reason) FROM model
    WHERE coalesce(new_reason, old_reason) IS NOT NULL AND (NOT repairs OR new_reason = 'no_time');
    INSERT INTO arrived VALUES (NEW.t);
    RETURN NULL;
END $$;
CREATE TABLE arrived (t int);
CREATE TRIGGER judge AFTER INSERT OR UPDATE OR DELETE ON source FOR EACH ROW EXECUTE FUNCTION judge();

CREATE PROCEDURE model_step() BEGIN ATOMIC
    DELETE FROM windows w WHERE NOT w.is_final OR (SELECT repairs FROM model);
    INSERT INTO windows
    SELECT k, s, e, count(*), sum(v), max(v), array_agg(v ORDER BY v), false FROM members, model
    WHERE repairs OR kind = 'session' OR NOT is_final(e) GROUP BY k, s, e;
    UPDATE model SET clock = greatest(clock, (SELECT max(t) FROM arrived));
    DELETE FROM arrived;
    UPDATE windows SET is_final = is_final(e);
    DELETE FROM counted c USING source r, windows w
    WHERE c.id = r.id AND w.is_final AND r.k IS NOT DISTINCT FROM w.k AND t BETWEEN s AND e;
END;

CREATE PROCEDURE change_source(now int) LANGUAGE plpgsql AS $$
DECLARE
    t_new int := CASE WHEN random() > 0.02 THEN now - floor(random() ^ 3 * 40) END;
    k_new int := nullif(floor(random() * 4), 3);
    victim int := (SELECT max(id) - floor(random() ^ 2 * 25) FROM source);
BEGIN
    CASE pick('insert', 'insert', 'insert', 'insert', 'insert', 'move', 'change', 'rekey', 'delete', 'touch')
        WHEN 'insert' THEN INSERT INTO source VALUES (nextval('ids'), k_new, t_new, instant(t_new), floor(random() * 100));
        WHEN 'move' THEN UPDATE source SET t = t_new, ts = instant(t_new) WHERE id = victim;
        WHEN 'change' THEN UPDATE source SET v = nullif(floor(random() * 20), 0) WHERE id = victim;
        WHEN 'rekey' THEN UPDATE source SET k = k_new WHERE id = victim;
        WHEN 'touch' THEN UPDATE source SET unread = now WHERE id = victim;
        WHEN 'delete' THEN DELETE FROM source WHERE id = victim;
    END CASE;
END $$;
CREATE SEQUENCE ids;

-- What is wrong with the feed, if anything.
CREATE FUNCTION check_feed(mode text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF differences('SELECT k, window_start, window_end, n, coalesce(total, 0) FROM result', CASE mode
        WHEN 'accumulating' THEN 'SELECT k, window_start, window_end, n, coalesce(total, 0) FROM (
            SELECT DISTINCT ON (k, window_start, window_end) * FROM result_changes
            ORDER BY k, window_start, window_end, emission_id DESC) last WHERE weight >= 0'
        ELSE 'SELECT k, window_start, window_end, sum(weight * n), coalesce(sum(weight * total), 0) FROM result_changes
              GROUP BY 1, 2, 3 HAVING sum(weight) <> 0' END) > 0 THEN
        RETURN 'the feed does not rebuild the table';
    ELSIF NOT (SELECT repairs FROM model) AND differences('SELECT k, window_start, window_end FROM result WHERE is_final',
                      'SELECT k, window_start, window_end FROM result_changes WHERE is_final') > 0 THEN
        RETURN 'a final window does not have one final emission';
    ELSIF EXISTS (SELECT FROM result_changes r WHERE weight < 0 AND (is_final OR NOT EXISTS (
            SELECT FROM result_changes e WHERE e.weight = 1 AND e.emission_id < r.emission_id
            AND (e.k, e.window_start, e.window_end, e.n, e.total, e.emission_sequence) IS NOT DISTINCT FROM
                (r.k, r.window_start, r.window_end, r.n, r.total, r.emission_sequence)))) THEN
        RETURN 'a retraction does not repeat an emission';
    END IF;
    RETURN NULL;
END $$;

-- Returns 'ok', or the first way in which the stream and the model part.
CREATE FUNCTION trial(kind text, grace int, combines boolean, emit text = 'continuous', changes text = NULL,
                      early text = NULL, having_rows int = 0, on_late text = 'record', steps int = 30)
RETURNS text LANGUAGE plpgsql SET client_min_messages = warning SET jit = off AS $$
DECLARE
    list text := CASE WHEN combines THEN 'NULL::int[]' END;
    shown text := CASE emit WHEN 'continuous' THEN 'true' WHEN 'final' THEN 'is_final' ELSE 'e <= (SELECT clock FROM model)' END;
    problem text;
BEGIN
    PERFORM windowing.drop_stream('result', if_exists => true);
    TRUNCATE source, counted, windows, late, model, arrived;
    INSERT INTO model VALUES (kind, grace, NULL, on_late = 'repair');
    FOR i IN 1 .. 20 LOOP
        CALL change_source(100 + i);
    END LOOP;

    PERFORM windowing.create_stream('result', format(
        'SELECT k, window_start, window_end, count(*) AS n, sum(v) AS total, max(v) AS high, %s AS list
         FROM source, %s GROUP BY 1, 2, 3 HAVING count(*) > %s',
        coalesce(list, 'array_agg(v ORDER BY v)'),
        CASE kind WHEN 'tumble' THEN $g$tumble(ts, '10 us')$g$ WHEN 'hop' THEN $g$hop(ts, '10 us', '4 us')$g$
                  WHEN 'cumulate' THEN $g$cumulate(ts, '12 us', '4 us')$g$ WHEN 'session' THEN $g$session(ts, '5 us')$g$
                  ELSE $g$sliding(ts, '6 us')$g$ END, having_rows),
        grace => grace * interval '1 us', emit => emit, changes => changes, early => early, on_late => on_late,
        late_deletes => on_late = 'repair', paused => true);

    -- The load sees the rows only as they now are.  What it finds final is not fed.
    TRUNCATE late, arrived;
    INSERT INTO late SELECT 'INSERT', id, 'no_time' FROM source WHERE t IS NULL;
    INSERT INTO arrived SELECT t FROM source;
    IF changes IS NOT NULL THEN
        DELETE FROM source;
        TRUNCATE late, arrived;
    END IF;

    FOR step IN 0 .. steps LOOP
        PERFORM allow_cache_discards(step = steps / 2);
        PERFORM windowing.refresh('result');
        PERFORM allow_cache_discards(false);
        CALL model_step();

        IF differences(
            'SELECT k, window_start, window_end, n, total, high, list, is_final FROM result' ||
                CASE WHEN early IS NOT NULL THEN ' WHERE window_end <= (SELECT instant(clock) FROM model) AND (k, window_start, window_end)::text
                    IN (SELECT (k, instant(s), instant(e))::text FROM windows)' ELSE '' END,
            format('SELECT k, instant(s), instant(e), n, total, high, %s, is_final FROM windows WHERE n > %s AND %s',
                   coalesce(list, 'list'), having_rows, shown)) > 0 THEN
            problem := 'the table differs';
        ELSIF differences($q$SELECT operation, (data->>'id')::int, reason FROM result_late$q$, 'TABLE late') > 0 THEN
            problem := 'the late rows differ';
        ELSIF changes IS NOT NULL THEN
            problem := check_feed(changes);
        END IF;
        IF problem IS NOT NULL THEN
            RETURN problem || ' at step ' || step;
        END IF;

        FOR i IN 1 .. floor(random() * 12) * (step < steps)::int LOOP
            CALL change_source(120 + 4 * step);
        END LOOP;
    END LOOP;

    PERFORM windowing.repair('result', '-infinity');
    IF EXISTS (SELECT FROM windowing.verify('result')) OR EXISTS (SELECT FROM result_late WHERE reason <> 'no_time') THEN
        RETURN 'a repair leaves differences';
    END IF;
    UPDATE model SET repairs = true;
    CALL model_step();
    IF differences('SELECT k, window_start, window_end, n, total FROM result WHERE is_final',
                   'SELECT k, instant(s), instant(e), n, total FROM windows WHERE is_final AND n > ' || having_rows) > 0 THEN
        RETURN 'a repair differs from the model';
    END IF;
    RETURN coalesce(CASE WHEN changes IS NOT NULL THEN check_feed(changes) END,
                    CASE WHEN (SELECT count(*) FROM windows) < 10 THEN 'too few windows to tell' END, 'ok');
END $$;
