-- Random queries, made of every part that a stream allows, kept while their tables change at random.
--
-- Each function that composes returns a query.  "Rows" have the columns (id, k, ts, v), and a "part" has
-- (window_start, window_end, k, n).  Any part can stand wherever a part is wanted.

CREATE TABLE a (id serial PRIMARY KEY, k int, ts timestamptz, v int, tags int[]);
CREATE TABLE b (LIKE a INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE b0 PARTITION OF b FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE b1 PARTITION OF b FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE customers (k int, region int, rate int);
CREATE TABLE regions (region int, zone int);
CREATE TABLE lines (of_id int, amount int);
CREATE VIEW a_view AS SELECT id, k, ts, v + 1 AS v FROM a WHERE v <> 3;
CREATE VIEW b_view AS SELECT id, k, ts, v FROM b;
CREATE VIEW places AS SELECT k, zone FROM customers JOIN regions USING (region);

CREATE FUNCTION chance(p float8) RETURNS boolean VOLATILE RETURN random() < p;
CREATE FUNCTION below(n int) RETURNS int VOLATILE RETURN floor(random() * n);

CREATE FUNCTION compose_rows(depth int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF depth = 0 OR chance(0.35) THEN
        RETURN format(pick('SELECT id, k, ts, v FROM %s', 'SELECT id, k, ts, v FROM %s', 'TABLE %s_view',
                           'SELECT id, unnest(tags) AS k, ts, v FROM %s',
                           'SELECT id, k, ts + tag * interval ''1 min'' AS ts, v FROM %s, unnest(tags) tag',
                           'SELECT id, k, ts, length(t::text) AS v FROM %s t'), pick('a', 'a', 'b'));
    END IF;
    RETURN format(pick('SELECT * FROM (%s) r WHERE v %% 4 <> 0',
                       'WITH r AS (%s) SELECT id, k %% 2 AS k, ts, v * 2 AS v FROM r',
                       '(%s) UNION ALL (%s)',
                       'SELECT id, region AS k, ts, v * rate AS v FROM (%s) r JOIN customers USING (k)',
                       'SELECT id, k, ts, coalesce(rate, -1) AS v FROM (%s) r LEFT JOIN customers USING (k)',
                       'SELECT id, zone AS k, ts, v FROM (%s) r JOIN places USING (k)',
                       'SELECT id, k, ts, amount AS v FROM (%s) r JOIN lines ON of_id = id',
                       'SELECT id, k, ts, v FROM (%s) r JOIN regions ON zone < v',
                       'SELECT * FROM (%s) r WHERE k IN (SELECT k FROM customers WHERE rate > 1)',
                       'SELECT * FROM (%s) r WHERE NOT EXISTS (SELECT FROM lines WHERE of_id = r.id)',
                       'SELECT id, k, ts, (SELECT sum(amount)::int FROM lines WHERE of_id = r.id) AS v FROM (%s) r'),
                  compose_rows(depth - 1), compose_rows(depth - 1));
END $$;

-- A part with a generator of its own.  "call" has %s in the place of the time.
CREATE FUNCTION compose_leaf(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    shapes text[] := ARRAY[
        'SELECT window_start, window_end, k, %3$s::int AS n FROM (%1$s) r, %2$s GROUP BY 1, 2, 3',
        'SELECT window_start, window_end, k, %3$s::int AS n FROM (%1$s) r, %2$s GROUP BY 1, 2, 3 HAVING count(*) > 1',
        'SELECT window_start, window_end, k, %3$s::int AS n FROM (%1$s) r, %2$s GROUP BY 1, 2, 3, v %% 2',
        'SELECT window_start, window_end, k, rank() OVER (PARTITION BY window_start, window_end ORDER BY %3$s)::int AS n FROM (%1$s) r, %2$s GROUP BY 1, 2, 3'];
BEGIN
    IF call ~ '^(tumble|hop|cumulate)' THEN
        shapes := shapes || ARRAY[
            'SELECT window_start, window_end, k, %3$s::int + grouping(k) AS n FROM (%1$s) r, %2$s GROUP BY 1, 2, ROLLUP (k)',
            'SELECT window_start, window_end, k, %3$s::int AS n FROM (%1$s) r, %2$s GROUP BY 1, 2, CUBE (k, v %% 2)',
            'SELECT window_start, window_end, k, %3$s::int AS n FROM (%1$s) r, %2$s WHERE ts > window_start GROUP BY 1, 2, 3',
            'SELECT window_start, window_end, k, v AS n FROM (%1$s) r, %2$s'];
    END IF;
    IF call ~ '^(tumble|hop|cumulate|session)' AND chance(0.08) THEN
        RETURN format('SELECT window_start, window_end, (event).k, (event).v AS n FROM ' || call, 'NULL::' || pick('a', 'b_view') || ', ''ts''');
    END IF;
    RETURN format(pick(VARIADIC shapes), compose_rows(2), format(call, 'ts'),
                  pick('count(*)', 'sum(v)', 'max(v)', 'count(DISTINCT v)', 'percentile_disc(0.5) WITHIN GROUP (ORDER BY v)',
                       'length(string_agg(v::text, '',''))', 'length(jsonb_agg(r)::text)'));
END $$;

CREATE FUNCTION compose_part(depth int, call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    same_window text := 'l.window_start = r.window_start AND l.window_end = r.window_end';
BEGIN
    IF depth = 0 OR chance(0.25) THEN
        RETURN compose_leaf(call);
    END IF;
    RETURN format(replace(replace(pick(
        -- Within a window.
        'SELECT window_start, window_end, k, n FROM (SELECT *, row_number() OVER (PARTITION BY BOUNDS ORDER BY n DESC, k) FROM (%s) p) q WHERE row_number <= 2',
        'SELECT BOUNDS, k, (100 * n / nullif(sum(n) OVER (PARTITION BY BOUNDS), 0))::int AS n FROM (%s) p',
        'SELECT DISTINCT BOUNDS, k %% 2 AS k, n %% 3 AS n FROM (%s) p',
        'SELECT DISTINCT ON (BOUNDS) * FROM (%s) p ORDER BY BOUNDS, n, k',
        'SELECT BOUNDS, n %% 2 AS k, count(*)::int AS n FROM (%s) p GROUP BY 1, 2, 3',
        'SELECT * FROM (%s) p WHERE n > 1',
        'SELECT BOUNDS, region AS k, n FROM (%s) p LEFT JOIN customers USING (k)',
        'WITH p AS (%s) SELECT * FROM p l WHERE n = (SELECT max(n) FROM p r WHERE SAME)',
        -- Between parts.
        'SELECT l.window_start, l.window_end, l.k, l.n + r.n AS n FROM (%s) l JOIN (%s) r ON SAME AND l.k = r.k',
        'SELECT BOUNDS, k, coalesce(r.n, -l.n) AS n FROM (%s) l LEFT JOIN (%s) r USING (BOUNDS, k)',
        'SELECT r.window_start, r.window_end, r.k, l.n FROM (%s) l RIGHT JOIN (%s) r ON SAME AND l.k < r.k',
        'SELECT BOUNDS, k, coalesce(l.n, 0) - coalesce(r.n, 0) AS n FROM (%s) l FULL JOIN (%s) r USING (BOUNDS, k)',
        'SELECT * FROM (%s) l WHERE k IN (SELECT k FROM (%s) r WHERE SAME)',
        'SELECT * FROM (%s) l WHERE NOT EXISTS (SELECT FROM (%s) r WHERE SAME AND r.k = l.k AND r.n > l.n)',
        '(%s) UNION ALL (%s)', '(%s) EXCEPT (%s)'), 'BOUNDS', 'window_start, window_end'), 'SAME', same_window),
        compose_part(depth - 1, call), compose_part(depth - 1, call));
END $$;

-- A whole query.  It may read a stream called "upstream", which this then makes.
CREATE FUNCTION compose_query(options text, on_one_grid boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    call text := pick('tumble(%s, ''10 min'')', 'tumble(%s, ''10 min'')', 'hop(%s, ''10 min'', ''4 min'')',
                      'cumulate(%s, ''15 min'', ''5 min'')', 'session(%s, ''3 min'')', 'sliding(%s, ''4 min'')');
    query text;
BEGIN
    query := compose_part(2, CASE WHEN on_one_grid AND call ~ '^s' THEN 'tumble(%s, ''5 min'')' ELSE call END);
    IF chance(0.2) THEN
        INSERT INTO story VALUES ('upstream: ' || query);
        EXECUTE format('SELECT windowing.create_stream(''upstream'', %L, paused => true, %s)', query, options);
        query := pick('SELECT window_start, window_end, k, n FROM upstream WHERE n > 1',
                      'SELECT window_start, window_end, k, rank() OVER (PARTITION BY window_start, window_end ORDER BY n)::int AS n FROM upstream');
    END IF;
    IF chance(0.2) AND NOT on_one_grid THEN
        query := format('SELECT w.window_start, w.window_end, k, %s::int AS n FROM (%s) p, %s w GROUP BY 1, 2, 3',
                        pick('sum(n)', 'max(n)', 'count(*)'), query,
                        format(pick('tumble(%s, ''20 min'')', 'hop(%s, ''20 min'', ''10 min'')', 'session(%s, ''12 min'')'),
                               pick('p.window_start', 'p.window_end', 'p.window_end - interval ''1 ms''')));
    END IF;
    RETURN format(pick('%s', '%s', 'SELECT k, n FROM (%s) q', 'SELECT window_end, n FROM (%s) q',
                       'SELECT window_start + interval ''1 hour'' AS later, window_end, sum(n) AS n FROM (%s) q GROUP BY 1, 2'), query);
END $$;

-- Change the rows whose times are in a range of minutes.
CREATE PROCEDURE change_sources(first int, last int) LANGUAGE plpgsql AS $$
DECLARE
    when_ text := format('at(''00:00'') + (%s + below(%s)) * interval ''1 min''', first, last - first + 1);
    some_rows text := format('ts >= at(''00:00'') + %s * interval ''1 min'' AND chance(0.15)', first);
    t text;
BEGIN
    FOREACH t IN ARRAY '{a,b}'::text[] LOOP
        EXECUTE format('INSERT INTO %s (k, ts, v, tags) SELECT nullif(below(5), 4), %s, below(9), (ARRAY[below(3), below(3)])[1:below(3)]
                        FROM generate_series(1, below(7))', t, when_);
        EXECUTE format(pick('UPDATE %s SET v = below(9) WHERE %s', 'UPDATE %s SET k = below(4) WHERE %s', 'UPDATE %s SET ts = %3$s WHERE %2$s',
                            'DELETE FROM %s WHERE %s', 'SELECT'), t, some_rows, when_);
    END LOOP;
END $$;

CREATE PROCEDURE change_joined_tables() LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. below(4) LOOP
        EXECUTE CASE WHEN chance(0.03) THEN pick('TRUNCATE lines', 'TRUNCATE regions', 'TRUNCATE a') ELSE pick(
            'INSERT INTO customers VALUES (below(5), below(3), below(4))', 'UPDATE customers SET region = below(3), rate = below(4) WHERE chance(0.3)',
            'UPDATE customers SET k = below(5) WHERE chance(0.2)', 'DELETE FROM customers WHERE chance(0.2)',
            'INSERT INTO regions VALUES (below(3), below(6))', 'UPDATE regions SET zone = below(6) WHERE chance(0.4)', 'DELETE FROM regions WHERE chance(0.3)',
            'INSERT INTO lines SELECT 1 + below(60), below(9) FROM generate_series(1, 8)',
            'UPDATE lines SET of_id = of_id + below(2), amount = below(9) WHERE chance(0.2)', 'DELETE FROM lines WHERE chance(0.2)') END;
    END LOOP;
END $$;

CREATE TABLE story (line text);

CREATE PROCEDURE expect_same(claim text, one text, other text) LANGUAGE plpgsql AS $$
DECLARE
    extra text;
    missing text;
BEGIN
    IF differences(one, other) > 0 THEN
        EXECUTE format('SELECT (SELECT string_agg(r::text, '' '') FROM ((%s) EXCEPT ALL (%s)) r), (SELECT string_agg(r::text, '' '') FROM ((%2$s) EXCEPT ALL (%1$s)) r)',
                       one, other) INTO extra, missing;
        RAISE EXCEPTION E'it is not so that %\n  extra: %\n  missing: %', claim, extra, missing;
    END IF;
END $$;

CREATE PROCEDURE check_stream(query text, shows_all boolean, finals_stand boolean DEFAULT false) LANGUAGE plpgsql AS $$
DECLARE
    columns text := (SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'wanted'::regclass AND attnum > 0);
    kept text := format('SELECT %s FROM s', columns);
BEGIN
    TRUNCATE wanted;
    EXECUTE 'INSERT INTO wanted ' || query;
    IF finals_stand THEN
        CALL expect_same('the open windows are the query''s', kept || ' WHERE NOT is_final', kept || ' WHERE NOT is_final INTERSECT ALL TABLE wanted');
    ELSIF shows_all THEN
        CALL expect_same('the stream equals the query', kept, 'TABLE wanted');
    ELSE
        CALL expect_same('the stream is part of the query', kept, kept || ' INTERSECT ALL TABLE wanted');
    END IF;
    CALL expect_same('the feed adds up to the stream', format('SELECT %s, count(*) FROM s GROUP BY %1$s', columns),
                     format('SELECT %s, sum(weight) FROM s_changes GROUP BY %1$s HAVING sum(weight) <> 0', columns));
END $$;

-- A trial has one of four plots.  In the first three the stream must stay equal to the query, and in the last its open windows.
--   open      no window turns final, and all tables change
--   in time   windows turn final, and only rows within the grace change
--   repaired  windows turn final, and any source row changes, under on_late => 'repair'
--   joined    as "in time", but the joined tables change too
CREATE FUNCTION run_trial(seed int) RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    plot text := (ARRAY['open', 'in time', 'repaired', 'joined'])[1 + seed % 4];
    options text := CASE plot WHEN 'open' THEN 'grace => ''1 day''' WHEN 'repaired' THEN 'grace => ''2 min'', on_late => ''repair'', late_deletes => true'
                              ELSE 'grace => ''12 min''' END;
    emit text;
    query text;
    told text;
    step int := 0;
BEGIN
    PERFORM setseed(seed / 1e6);
    DROP TABLE IF EXISTS s, upstream, wanted, final_rows;
    TRUNCATE a, b, customers, regions, lines, story RESTART IDENTITY;
    INSERT INTO customers SELECT below(5), below(3), below(4) FROM generate_series(1, 5);
    INSERT INTO regions SELECT g, below(6) FROM generate_series(0, 2) g;
    INSERT INTO lines SELECT 1 + below(60), below(9) FROM generate_series(1, 50);
    IF chance(0.5) THEN
        CALL change_sources(0, CASE WHEN plot = 'repaired' THEN 0 ELSE 5 END); -- The feed leaves out windows that load as final.
    END IF;

    emit := CASE WHEN plot = 'open' THEN 'continuous' ELSE pick('continuous', 'continuous', 'on_time', 'final', 'current') END;
    BEGIN
        query := compose_query(options, plot = 'joined');
        IF emit = 'current' AND error_of(format('SELECT windowing.explain(%L, emit => ''current'')', query)) ~ '^22023 emit' THEN
            emit := 'on_time';
        END IF;
        INSERT INTO story VALUES (format('%s, emit => %L: %s', options, emit, query));
        EXECUTE format('CREATE TABLE wanted AS %s WITH NO DATA', query);
        EXECUTE format('SELECT windowing.create_stream(''s'', %L, paused => true, changes => ''retracting'', emit => %L%s)',
                       query, emit, CASE WHEN to_regclass('upstream') IS NULL THEN ', ' || options END);
        CREATE TABLE final_rows (r text);
        told := string_agg(line, E'\n  ') FROM story;

        WHILE step < 9 LOOP
            PERFORM windowing.refresh('s');
            CALL check_stream(query, emit = 'continuous', plot = 'joined');
            IF plot IN ('in time', 'joined') THEN
                CALL expect_same('final rows stand', 'TABLE final_rows', 'TABLE final_rows INTERSECT ALL SELECT s::text FROM s');
                TRUNCATE final_rows;
                INSERT INTO final_rows SELECT s::text FROM s WHERE is_final;
            END IF;

            step := step + 1;
            CALL change_sources(CASE WHEN plot IN ('in time', 'joined') THEN 6 * step - 9 ELSE 0 END, 6 * step);
            IF plot IN ('open', 'joined') THEN
                CALL change_joined_tables();
            END IF;
        END LOOP;

        PERFORM windowing.advance('s', '2025-01-05');
        CALL check_stream(query, true, plot = 'joined');
        CALL expect_same('all windows end up final', 'SELECT is_final FROM s', 'SELECT true FROM s');

        -- Final windows stand when joined tables change, until they are repaired.
        CALL change_joined_tables();
        CALL change_sources(0, 50);
        PERFORM windowing.repair(name, '-infinity') FROM unnest('{upstream,s}'::text[]) name WHERE to_regclass(name) IS NOT NULL;
        step := step + 1;
        CALL check_stream(query, true);
        CALL expect_same('verify finds nothing', 'SELECT count(*) FROM windowing.verify(''s'')', 'SELECT 0::bigint');
    EXCEPTION WHEN OTHERS THEN
        RETURN format(E'seed %s failed at step %s: %s\n  %s', seed, step, SQLERRM, coalesce(told, query));
    END;
    RETURN 'ok';
END $$;
