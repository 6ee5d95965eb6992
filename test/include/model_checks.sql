-- What must be true after each step.  A check compares two sets of rows, and notes in "failures" those that differ.

CREATE TABLE failures (number serial, report text);

-- The rows of one array that the other lacks, counting repeats, each on a line after a label.
CREATE FUNCTION only_in(label text, these text[], those text[]) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT string_agg(format(E'\n    %s %s', label, line), '' ORDER BY line)
            FROM (SELECT unnest(these) EXCEPT ALL SELECT unnest(those)) lines (line));
END $$;

-- Each expected row must have been found, and each row found must be expected or optional.
CREATE FUNCTION expect(rule text, columns text, found_rows text[], expected text[], optional text[] = '{}')
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    differing text := concat(only_in('found, not expected:', found_rows, expected || optional),
                             only_in('expected, not found:', expected, found_rows));
BEGIN
    IF differing <> '' THEN
        INSERT INTO failures (report)
        VALUES (format(E'  It is not so that %s.\n    The columns are (%s).%s', rule, columns, differing));
    END IF;
END $$;

--
-- The table
--

-- The table has the windows that are due.  With "early" it can also have other rows, which the next check takes up.
CREATE PROCEDURE check_table(options settings) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM expect('the table matches the model', 'key, start, end, n, total, high, other, is_final',
        ARRAY(SELECT (key, window_start, window_end, n, total, high, other, is_final)::text FROM seen_rows
              WHERE stream = 'result' AND (is_final OR options.early IS NULL)),
        array_agg(line) FILTER (WHERE NOT may_be_gone),
        array_agg(line) FILTER (WHERE may_be_gone AND NOT must_be_gone))
    FROM model_rows, LATERAL (SELECT (key, window_start, window_end, n, total, high, other, is_final)::text) lines (line)
    WHERE passes_having AND is_due AND (is_final OR options.early IS NULL);
END $$;

-- Check the open windows of a stream with "early".  The model has no counters, so it cannot always say what they show.
CREATE PROCEDURE check_early_rows(options settings, new_rows source[]) LANGUAGE plpgsql AS $$
DECLARE
    open_rows seen_rows[] := ARRAY(SELECT seen_rows FROM seen_rows WHERE stream = 'result' AND NOT is_final);
    early_rows seen_rows[] := ARRAY(
        SELECT ('result', key, window_start, window_end, n, total, high, other, false)::seen_rows FROM (
            SELECT key, window_start, window_end, n, total, high, other FROM unnest(open_rows)
            EXCEPT ALL
            SELECT key, window_start, window_end, n, total, high, other FROM model_rows
            WHERE passes_having AND is_due AND NOT is_final) not_due);
    lines text[] := ARRAY(SELECT (key, window_start, window_end, n, total, high, other)::text FROM unnest(open_rows));
BEGIN
    PERFORM expect('an open window is up to date if it is due, or if a new row met the condition',
        'key, start, end, n, total, high, other', lines, optional => lines, expected => ARRAY(
            SELECT (key, window_start, window_end, n, total, high, other)::text FROM model_rows
            WHERE passes_having AND NOT is_final AND (is_due OR (
                (options.early = 'new_rows >= 1' OR holds(options.early, (whole_window).list)) AND EXISTS (
                    SELECT FROM unnest(new_rows) new_row
                    WHERE new_row.key IS NOT DISTINCT FROM model_rows.key
                        AND micros >= (whole_window).window_start AND micros < (whole_window).window_end)))));

    -- A session can have moved since it was shown, so a key need only have as many sessions as it has such rows.
    PERFORM expect('each other open row stands for a window that is not yet due', 'key, start, end, n, total, high, other',
        ARRAY(SELECT (key, window_start, window_end, n, total, high, other)::text FROM unnest(early_rows) shown
              WHERE CASE options.kind
                  WHEN 'session' THEN (SELECT count(*) FROM unnest(early_rows) WHERE key IS NOT DISTINCT FROM shown.key)
                                    > (SELECT count(*) FROM model_rows WHERE key IS NOT DISTINCT FROM shown.key AND NOT is_due)
                  ELSE (key, window_start, window_end)::text
                      NOT IN (SELECT (key, window_start, window_end)::text FROM model_rows WHERE NOT is_due) END),
        '{}');

    PERFORM expect('a window is emitted early only if the condition holds',
        'stream, key, start, end, n, total, high, other, is_final',
        ARRAY(SELECT early_row::text FROM unnest(early_rows) early_row
              WHERE options.early = 'total > 60' AND NOT holds(options.early, ARRAY[total::int])),
        '{}',
        ARRAY(SELECT earlier_rows::text FROM earlier_rows));
END $$;

--
-- Late rows
--

-- A record may go once its time is behind the retention, and must once all its windows are.  None is longer than 12.
CREATE PROCEDURE check_late_rows() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM expect('the late table matches the model', 'operation, id, time, reason',
        ARRAY(SELECT (operation, id, micros, reason)::text FROM seen_late WHERE stream = 'result' AND id IS NOT NULL),
        array_agg(model_late::text) FILTER (WHERE micros IS NULL OR micros > may_expire),
        array_agg(model_late::text) FILTER (WHERE micros BETWEEN must_expire - 12 AND may_expire))
    FROM model_late, model_state;

    -- Retention may take such a record at once, or have taken the windows that it would be for.
    PERFORM expect('a partition has a record if its rows have missed a window', 'operation, reason',
        ARRAY(SELECT DISTINCT (operation, reason)::text FROM seen_late
              WHERE stream = 'result' AND id IS NULL AND late_id NOT IN (SELECT late_id FROM earlier_late)),
        array_agg(line) FILTER (WHERE may_expire <= 0),
        array_agg(line))
    FROM (SELECT DISTINCT ('ATTACH', reason)::text FROM model_bulk_late, settings WHERE reason = 'purged' OR on_late = 'record') lines (line),
         model_state;

    -- Those records count in rows_late too, as the test "history" shows.
    PERFORM expect('the clock and rows_late match the model', 'stream, clock, rows_late',
        ARRAY(SELECT (trial_streams.stream, coalesce(micros_of(streams.clock), 0),
                      CASE WHEN has_attached THEN least(streams.rows_late, model_state.rows_late) ELSE streams.rows_late END)::text
              FROM model_state, trial_streams JOIN windowing.streams ON streams.stream = trial_streams.stream::regclass),
        ARRAY(SELECT (stream, slowest_clock(), rows_late)::text FROM trial_streams, model_state));
END $$;

--
-- The twins
--

-- Retention can take longer in "result", where it waits for the chain, so what may have expired is left out.
CREATE PROCEDURE check_twins() LANGUAGE plpgsql AS $$
DECLARE
    may_be_gone text[] := ARRAY(
        SELECT (key, window_start, window_end)::text FROM model_rows, settings, model_state
        WHERE has_passed(kind, may_expire, (whole_window).window_end));
BEGIN
    PERFORM expect(format('%s has the same final rows as result', twin.stream), 'key, start, end, n, total, high, other',
        array_agg(line) FILTER (WHERE final_rows.stream = twin.stream),
        array_agg(line) FILTER (WHERE final_rows.stream = 'result'))
    FROM trial_streams twin,
         (SELECT stream, (key, window_start, window_end, n, total, high, other)::text AS line FROM seen_rows
          WHERE is_final AND (key, window_start, window_end)::text <> ALL (may_be_gone)) final_rows
    WHERE twin.stream <> 'result' GROUP BY twin.stream;

    PERFORM expect(format('%s has the same late rows as result', twin.stream), 'operation, id, time, reason',
        array_agg(line) FILTER (WHERE late_rows.stream = twin.stream),
        array_agg(line) FILTER (WHERE late_rows.stream = 'result'))
    FROM trial_streams twin,
         (SELECT stream, (operation, id, micros, reason)::text AS line FROM seen_late, model_state
          WHERE id IS NOT NULL AND (micros IS NULL OR micros > may_expire)) late_rows
    WHERE twin.stream <> 'result' GROUP BY twin.stream;
END $$;

--
-- The chain
--

-- Downstream sums what "result" shows, and goes on counting what retention has taken from it.
CREATE PROCEDURE check_chain() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM expect('the downstream table matches the upstream windows', 'key, start, windows, n, high, is_final',
        ARRAY(SELECT seen_downstream::text FROM seen_downstream, model_state WHERE NOT chain_unknown @> window_start),
        ARRAY(SELECT (key, start, count(*), sum(n), max(high), start < chain_horizon)::text
              FROM (SELECT key, window_start, n, high FROM seen_rows WHERE stream = 'result' AND NOT is_final
                    UNION ALL
                    SELECT key, window_start, n, high FROM model_rows WHERE passes_having AND is_final) upstream,
                   chain_start(window_start) start, model_state
              WHERE NOT chain_unknown @> start GROUP BY key, start, chain_horizon));
END $$;

--
-- The feeds
--

-- The rows that were final before a feed began, and so need not be in it.
CREATE TABLE unfed_rows (LIKE seen_rows);

-- The windows that turned final in a feed under another mode.  They are left as they are, so this mode cannot rebuild them.
CREATE FUNCTION final_in_older_mode(feed feeds) RETURNS text[] STABLE RETURN ARRAY(
    SELECT (key, window_start, window_end)::text FROM seen_feed
    WHERE stream = feed.stream AND is_final AND emission_id <= feed.mode_began_after);

-- A discarding session is emitted in pieces, each with the bounds that it had then.  This gives them today's.
CREATE FUNCTION with_pieces_joined(feed feeds) RETURNS SETOF seen_feed STABLE BEGIN ATOMIC
    SELECT stream, key, coalesce(whole.window_start, piece.window_start), coalesce(whole.window_end, piece.window_end),
           n, total, high, other, is_final, emission_id, emission_sequence, emission_type, weight
    FROM settings, seen_feed piece LEFT JOIN LATERAL (
        SELECT window_start, window_end FROM seen_rows shown
        WHERE (shown.stream, shown.key) IS NOT DISTINCT FROM (piece.stream, piece.key) AND shown.window_start <= piece.window_start
            AND kind = 'session' AND (feed.mode = 'discarding' OR shown.is_final)
            AND piece.window_start < coalesce(shown.window_end, (
                SELECT min(window_end) FROM model_windows w WHERE w.key IS NOT DISTINCT FROM shown.key AND w.window_end > shown.window_start))
        ORDER BY window_start DESC LIMIT 1) whole ON true
    WHERE stream = feed.stream;
END;

-- Rebuild the table in the way that the manual gives for the mode.
CREATE PROCEDURE check_rebuild(feed feeds) LANGUAGE plpgsql AS $$
DECLARE
    left_alone text[] := final_in_older_mode(feed);
BEGIN
    PERFORM expect(format('the %s feed of %s rebuilds its table', feed.mode, feed.stream), 'key, start, end, n, total, is_final',
        ARRAY(SELECT (key, window_start, window_end,
                      CASE feed.mode WHEN 'accumulating' THEN n ELSE summed_n END,
                      coalesce(CASE feed.mode WHEN 'accumulating' THEN total ELSE summed_total END, 0), is_final)::text
              FROM (SELECT *, emission_id = max(emission_id) OVER same_window AS is_last,
                           sum(weight) OVER same_window AS summed_weight,
                           sum(weight * n) OVER same_window AS summed_n, sum(weight * total) OVER same_window AS summed_total
                    FROM with_pieces_joined(feed)
                    WINDOW same_window AS (PARTITION BY key, window_start, window_end)) emissions
              WHERE is_last AND CASE feed.mode WHEN 'accumulating' THEN weight >= 0 ELSE summed_weight <> 0 END
                  AND (key, window_start, window_end)::text <> ALL (left_alone)),
        array_agg(line) FILTER (WHERE NOT is_unfed),
        array_agg(line) FILTER (WHERE is_unfed))
    FROM (SELECT (key, window_start, window_end, n, coalesce(total, 0), is_final)::text AS line,
                 seen_rows::text IN (SELECT unfed_rows::text FROM unfed_rows) AS is_unfed
          FROM seen_rows WHERE stream = feed.stream AND (key, window_start, window_end)::text <> ALL (left_alone)) table_rows;
END $$;

CREATE PROCEDURE check_emissions(feed feeds) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT (SELECT has_repaired FROM model_state) THEN
        PERFORM expect(format('a final window of %s has one final emission', feed.stream), 'key, start, end',
            ARRAY(SELECT (key, window_start, window_end)::text FROM seen_feed WHERE stream = feed.stream AND is_final),
            array_agg(line) FILTER (WHERE NOT is_unfed),
            array_agg(line) FILTER (WHERE is_unfed))
        FROM (SELECT (key, window_start, window_end)::text AS line,
                     seen_rows::text IN (SELECT unfed_rows::text FROM unfed_rows) AS is_unfed
              FROM seen_rows WHERE stream = feed.stream AND is_final) final_rows;
    END IF;

    PERFORM expect(format('each retraction of %s repeats an emission of its own, and is not final', feed.stream),
        '(key, start, end, n, total, high, other, sequence), is_final',
        array_agg(format('(%s,%s)', line, is_final)) FILTER (WHERE weight < 0),
        '{}',
        array_agg(format('(%s,f)', line)) FILTER (WHERE weight > 0))
    FROM seen_feed, LATERAL (SELECT (key, window_start, window_end, n, total, high, other, emission_sequence)::text) lines (line)
    WHERE stream = feed.stream;
END $$;

CREATE PROCEDURE check_feed(feed feeds, is_first_load boolean) LANGUAGE plpgsql AS $$
BEGIN
    IF is_first_load THEN
        INSERT INTO unfed_rows SELECT * FROM seen_rows WHERE stream = feed.stream AND is_final;
        PERFORM expect('what the first load finds final is not in the feed', 'stream, key, start, end',
            ARRAY(SELECT (stream, key, window_start, window_end)::text FROM seen_feed WHERE stream = feed.stream AND is_final),
            '{}');
    ELSIF feed.last_mode IS NULL THEN
        INSERT INTO unfed_rows SELECT * FROM earlier_rows WHERE stream = feed.stream AND is_final;
    ELSIF feed.last_mode <> feed.mode THEN
        feed.mode_began_after := feed.last_emission_id;
    END IF;
    CALL check_rebuild(feed);
    CALL check_emissions(feed);

    UPDATE feeds SET last_mode = mode, mode_began_after = feed.mode_began_after,
        last_emission_id = greatest(last_emission_id, (SELECT max(emission_id) FROM seen_feed WHERE stream = feed.stream))
    WHERE stream = feed.stream;
END $$;

--
-- All of them
--

-- "new_rows" has the rows that the step took in, for those keys that had nothing but inserts.
CREATE PROCEDURE check_streams(is_first_load boolean = false, new_rows source[] = '{}') LANGUAGE plpgsql AS $$
DECLARE
    options settings := (SELECT settings FROM settings);
    feed feeds;
BEGIN
    CALL read_streams();
    CALL check_table(options);
    IF options.early IS NOT NULL THEN
        CALL check_early_rows(options, new_rows);
    END IF;
    CALL check_late_rows();
    CALL check_twins();
    IF options.chained THEN
        CALL check_chain();
    END IF;
    FOR feed IN SELECT * FROM feeds WHERE mode IS NOT NULL ORDER BY stream LOOP
        CALL check_feed(feed, is_first_load);
    END LOOP;
END $$;
