-- Bytes logged by each service every four seconds of processing time.  A trigger routes
-- each finished window by its size.

CREATE TABLE logs (service text, bytes int);
CREATE TABLE routed (route text, service text, bytes bigint);

SELECT windowing.create_stream('log_counts', $$
    SELECT service, window_start, sum(bytes) AS bytes
    FROM logs, tumble(now(), '4 seconds')
    GROUP BY service, window_start $$, emit => 'final', retention => '1 hour');

-- A step has a fixed search_path, so a trigger sets its own or qualifies its names.
CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO routed VALUES (CASE WHEN NEW.bytes > 1000 THEN 'alerts' ELSE 'archive' END, NEW.service, NEW.bytes);
    RETURN NULL;
END $$;
CREATE TRIGGER route AFTER INSERT OR UPDATE ON log_counts FOR EACH ROW WHEN (NEW.is_final) EXECUTE FUNCTION route();

INSERT INTO logs VALUES ('api', 900), ('api', 700), ('mail', 40);
SELECT windowing.refresh('log_counts');

-- The worker closes the window when its time is up.  Moving the clock saves the wait.
SELECT windowing.advance('log_counts', now() + '5 seconds');
SELECT * FROM routed ORDER BY route;
