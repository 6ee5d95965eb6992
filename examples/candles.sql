-- Candles by the minute, the hour, and a trading day that starts at 17:00 in New York.
-- Each level is a stream over the one below.

CREATE TABLE trades (id bigint PRIMARY KEY, symbol text, at timestamptz, price numeric);
CREATE INDEX ON trades (at);

SELECT windowing.create_stream('candles_1m', $$
    SELECT symbol, window_start, earliest(price, (at, id)) AS open, max(price) AS high, min(price) AS low, latest(price, (at, id)) AS close
    FROM trades, tumble(at, '1 minute')
    GROUP BY symbol, window_start $$);

SELECT windowing.create_stream('candles_1h', $$
    SELECT symbol, w.window_start, earliest(open, c.window_start) AS open, max(high) AS high, min(low) AS low, latest(close, c.window_start) AS close
    FROM candles_1m c, tumble(c.window_start, '1 hour') w
    GROUP BY symbol, w.window_start $$);

SELECT windowing.create_stream('candles_1d', $$
    SELECT symbol, w.window_start, earliest(open, c.window_start) AS open, max(high) AS high, min(low) AS low, latest(close, c.window_start) AS close
    FROM candles_1h c, tumble(c.window_start, '1 day', 'America/New_York', origin => '2000-01-01 17:00') w
    GROUP BY symbol, w.window_start $$);

CREATE VIEW candles AS
    SELECT 'minute' AS level, * FROM candles_1m UNION ALL SELECT 'hour', * FROM candles_1h UNION ALL SELECT 'day', * FROM candles_1d;

INSERT INTO trades VALUES (1, 'ACME', '2025-03-03 14:30:01Z', 10), (2, 'ACME', '2025-03-03 14:30:20Z', 15),
                          (3, 'ACME', '2025-03-03 14:30:40Z', 9), (4, 'ACME', '2025-03-03 14:30:40Z', 12);
SELECT windowing.refresh('candles_1d');
TABLE candles;

-- A cancelled trade lowers the high at every level.
DELETE FROM trades WHERE price = 15;
SELECT windowing.refresh('candles_1d');
TABLE candles;
