-- Tables with awkward rows, and random windowed queries over them.
CREATE TYPE mood AS ENUM ('low', 'fair', 'high');

-- Pages with and without NULLs, dropped and added columns, dead rows and toasted values.
CREATE TABLE plain (id int, junk text, ts timestamptz, i2 int2, gone int8, i4 int, f8 float8, i8 int8, n numeric, txt text, u uuid, m mood, b boolean, big text);
INSERT INTO plain
SELECT i, repeat('x', i % 7), CASE WHEN i < 1500 OR random() > 0.03 THEN at('00:00') + (i / 4 + floor(random() ^ 4 * 300) - 400) * interval '1 s' END,
       i % 5 - 2, 0, CASE WHEN i < 1500 OR random() > 0.1 THEN floor(random() * 6) - 3 END, CASE WHEN i < 1500 OR random() > 0.1 THEN floor(random() * 400) / 4 - 50 END,
       (i % 3) * 4294967296 + i % 2, CASE WHEN i = 777 THEN 'NaN' WHEN i = 1777 THEN 1e40 WHEN i % 97 = 0 THEN 1e-25 ELSE round(floor(random() * 8)::numeric / 2 - 1, i % 3 + 1) END,
       pick('a', 'bcd', 'exactly8', 'a longer key than a word', '', CASE WHEN i < 1500 THEN 'z' END), md5((i % 3)::text)::uuid,
       pick('low', 'fair', 'high')::mood, random() < 0.7, CASE WHEN i % 50 = 0 THEN repeat(md5((i % 4)::text), 400) ELSE 'small' END
FROM generate_series(1, 3000) i ORDER BY (i / 500 * 7) % 6, i;
ALTER TABLE plain DROP gone, ADD added int DEFAULT 7;
UPDATE plain SET added = id % 2 WHERE id % 11 = 0;
DELETE FROM plain WHERE id % 13 = 0;

CREATE TABLE parted (LIKE plain) PARTITION BY RANGE (id);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES FROM (0) TO (1000);
CREATE TABLE parted_2 (added int, big text, b boolean, m mood, u uuid, txt text, n numeric, i8 int8, f8 float8, i4 int, i2 int2, ts timestamptz, junk text, id int);
ALTER TABLE parted ATTACH PARTITION parted_2 DEFAULT;
INSERT INTO parted TABLE plain;

CREATE TABLE secured AS TABLE plain;
ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON secured USING (i2 <> 0);
CREATE TABLE names AS SELECT i AS i2, 'name ' || i % 2 AS name FROM generate_series(-2, 1) i;
ANALYZE plain, parted, secured, names;

-- A state passed by reference, from a strict function; and an aggregate that cannot combine.
CREATE AGGREGATE greatest_text(text) (SFUNC = text_larger, STYPE = text, COMBINEFUNC = text_larger, PARALLEL = SAFE);
CREATE AGGREGATE lone_sum(int) (SFUNC = int4pl, STYPE = int, INITCOND = '0');

CREATE FUNCTION some_of(most int, VARIADIC choices text[]) RETURNS text[] VOLATILE
    RETURN ARRAY(SELECT c FROM unnest(choices) c ORDER BY random() LIMIT floor(random() * (most + 1)));

-- A query, and the same with its windows made in plain SQL.
CREATE FUNCTION random_query(OUT ours text, OUT by_hand text) LANGUAGE plpgsql AS $$
DECLARE
    kind text := pick('tumble', 'tumble', 'hop', 'hop', 'cumulate', 'session', 'session', 'sliding');
    slide int := pick('1', '7', '30')::int;
    size int := CASE kind WHEN 'hop' THEN slide * pick('1', '2', '9')::int + pick('0', '3')::int WHEN 'cumulate' THEN slide * 6
                          WHEN 'tumble' THEN pick('1', '60', '5000')::int ELSE pick('1', '2', '5')::int END;
    time_is text := pick('ts', 'ts', $t$(ts AT TIME ZONE 'UTC')$t$);
    keys text[] := some_of(2, 'i2', 'i4', 'i8', 'n', 'txt', 'u', 'm', 'b', 'big', 'added', 'id % 3', 'upper(txt)', 'txt COLLATE "C"');
    aggregates text := array_to_string('count(*)'::text || some_of(4,
        'count(f8)', 'sum(f8)', 'avg(f8)', 'min(f8)', 'max(f8)', 'sum(i2)', 'avg(i4)', 'sum(i8)', 'avg(i8)', 'min(i2)', 'max(i4)', 'min(i8)', 'max(ts)',
        'sum(n)::text', 'avg(n)::text', 'sum(n) FILTER (WHERE b)', 'min(n)', 'max(n)', 'max(txt)', 'greatest_text(big)', 'bool_and(b)', 'max(m)', 'sum(added)', 'var_pop(i4)', 'min(hashint4(id))',
        'sum(10 / i4) FILTER (WHERE i4 <> 0)', 'count(*) FILTER (WHERE b)', 'latest(txt, (ts, id))', 'cardinality(array_agg(id))')
        || CASE WHEN random() < 0.3 THEN some_of(2, 'array_agg(id ORDER BY f8, id)', 'lone_sum(i4)', 'sum(DISTINCT f8)', format('max(%s - window_start)', time_is)) END
        || CASE WHEN random() < 0.5 THEN some_of(3,
            'count(DISTINCT i4)', 'count(DISTINCT i8) FILTER (WHERE b)', 'count(DISTINCT f8)', 'count(DISTINCT big)', 'count(DISTINCT n)', 'count(DISTINCT u)',
            'sum(DISTINCT i2)', 'avg(DISTINCT id % 50)::text', 'mode() WITHIN GROUP (ORDER BY i4 DESC)', 'mode() WITHIN GROUP (ORDER BY txt)',
            'percentile_cont(0.95) WITHIN GROUP (ORDER BY f8)', $a$percentile_cont('{0.9,0,NULL,0.3}'::float8[]) WITHIN GROUP (ORDER BY id DESC)$a$,
            'percentile_disc(0.5) WITHIN GROUP (ORDER BY ts)', $a$percentile_disc('{1,0.2}'::float8[]) WITHIN GROUP (ORDER BY n)$a$,
            'percentile_disc(0.4) WITHIN GROUP (ORDER BY m)') END, ', ');
    source text := pick('plain', 'plain', 'parted', 'secured', 'plain JOIN names USING (i2)', 'parted LEFT JOIN names USING (i2)');
    filter text := array_to_string('true'::text || some_of(2, 'i4 >= 0', 'i2 < 1::int8', 'f8 > 10', $f$f8 <= 'NaN'$f$, 'b', $f$txt <> 'a'$f$, $f$ts < at('00:03')$f$, 'i8 = 1',
                                                           'added = 7', 'i2 IN (SELECT i2 FROM names)', $f$id % 2 = (SELECT 1)$f$), ' AND ');
    plain_bounds text := CASE kind WHEN 'cumulate' THEN pick('window_end', 'window_start, window_end') ELSE pick('window_start', 'window_end', 'window_start, window_end') END;
    shape text := CASE WHEN kind IN ('session', 'sliding') THEN pick('windows', 'windows', 'expression') ELSE pick('windows', 'windows', 'expression', 'sets') END;
    bounds text := CASE shape WHEN 'expression' THEN pick($b$window_end + interval '1 s'$b$, $b$date_trunc('minute', window_start)$b$) ELSE plain_bounds END;
    bound text := CASE shape WHEN 'expression' THEN bounds ELSE split_part(bounds, ',', 1) END;
    having_is text := pick('true', 'true', 'count(*) > 2', format($h$%s >= '2025-01-01 00:01'$h$, bound), format($h$%s < '2025-01-01 00:02'$h$, bound));
    grouped text := format(CASE shape WHEN 'sets' THEN pick('ROLLUP (%2$s%1$s)', 'CUBE (%1$s%3$s)', 'GROUPING SETS ((%2$s%1$s), (%1$s), (%1$s))') ELSE '%2$s%1$s' END,
                           bounds, array_to_string(keys || ''::text, ', '), array_to_string(''::text || keys, ', '));
    named_keys text := array_to_string(ARRAY(SELECT k || ' AS k' || n FROM unnest(keys) WITH ORDINALITY u (k, n)) || bounds
                                       || CASE shape WHEN 'sets' THEN format('GROUPING(%s)', array_to_string(keys || bounds, ', ')) END, ', ');
    rows text := format($r$SELECT *, %s AS t, dense_rank() OVER (ORDER BY %s) AS p FROM %s WHERE %s AND ts IS NOT NULL$r$, time_is, array_to_string(keys || 'true::text'::text, ', '), source, filter);
    query text := format('SELECT %s, ROW(%s) FROM %s CROSS JOIN %s(%s, %L%s) WHERE %s GROUP BY %s HAVING %s', named_keys, aggregates, source, kind, time_is,
                        size || ' s', CASE WHEN kind IN ('hop', 'cumulate') THEN format(', %L', slide || ' s') END, filter, grouped, having_is);
    windowed text := format(CASE kind
        WHEN 'tumble' THEN $q$SELECT *, date_bin(%1$L, t, '1970-01-01') AS window_start, date_bin(%1$L, t, '1970-01-01') + %1$L::interval AS window_end FROM r$q$
        WHEN 'hop' THEN $q$SELECT r.*, s AS window_start, s + %1$L::interval AS window_end
                           FROM r, generate_series(date_bin(%2$L, t, '1970-01-01'), t - %1$L::interval + '1 us', - %2$L::interval) s$q$
        WHEN 'cumulate' THEN $q$SELECT r.*, s AS window_start, e AS window_end
                                FROM r, date_bin(%1$L, t, '1970-01-01') s, generate_series(s, s + %1$L::interval, %2$L) e WHERE e > t$q$
        WHEN 'session' THEN $q$SELECT *, min(t) OVER w AS window_start, max(t) OVER w + %1$L::interval AS window_end
                               FROM (SELECT *, count(*) FILTER (WHERE gap > %1$L) OVER (PARTITION BY p ORDER BY t) AS island
                                     FROM (SELECT *, t - lag(t) OVER (PARTITION BY p ORDER BY t) AS gap FROM r) g) i WINDOW w AS (PARTITION BY p, island)$q$
        ELSE $q$SELECT r.*, s AS window_start, s + %1$L::interval AS window_end
                FROM (SELECT DISTINCT p, unnest(ARRAY[t - %1$L::interval, t + '1 us']) AS s FROM r) w,
                     generate_series(date_trunc('second', s), s + %1$L::interval, '1 s') tick, r WHERE r.p = w.p AND t = tick AND t >= s$q$ END, size || ' s', slide || ' s');
BEGIN
    ours := query;
    by_hand := format('WITH r AS MATERIALIZED (%s) SELECT %s, ROW(%s) FROM (%s) x GROUP BY %s HAVING %s', rows, named_keys, aggregates, windowed, grouped, having_is);
END $$;
