-- An alert at the fifth failed login in five minutes, once for each window.
-- consumer.pl prints such alerts as they come.

CREATE TABLE logins (account text, at timestamptz, succeeded boolean);

SELECT windowing.create_stream('failed_logins', $$
    SELECT account, window_start, count(*) AS failures
    FROM logins, tumble(at, '5 minutes')
    WHERE NOT succeeded
    GROUP BY account, window_start $$,
    emit => 'on_time', early => 'failures >= 5 AND emissions = 0', changes => 'accumulating');
SELECT windowing.refresh('failed_logins');

INSERT INTO logins SELECT 'root', '2025-03-01 12:00Z'::timestamptz + i * interval '10 s', false FROM generate_series(1, 12) i;
INSERT INTO logins SELECT 'guest', '2025-03-01 12:00Z'::timestamptz + i * interval '10 s', i > 4 FROM generate_series(1, 12) i;
SELECT windowing.advance('failed_logins', '2025-03-01 12:05Z');

SELECT account, window_start, failures FROM failed_logins_changes WHERE emission_type = 'early';
