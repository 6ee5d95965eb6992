-- A fleet of devices that report in milliseconds since 1970, into a table with a partition
-- for each day.  Each device goes by its own clock, so one that was offline is not late.

CREATE TABLE reports (device text, sent_ms bigint, celsius float8) PARTITION BY RANGE (sent_ms);
CREATE TABLE reports_mar_1 PARTITION OF reports FOR VALUES FROM (1740787200000) TO (1740873600000);
CREATE TABLE reports_mar_2 PARTITION OF reports FOR VALUES FROM (1740873600000) TO (1740960000000);

SELECT windowing.create_stream('fleet_hourly', $$
    SELECT device, window_start, count(*) AS reports, max(celsius) AS hottest
    FROM reports, tumble(sent_ms, '1 hour', unit => 'ms')
    GROUP BY device, window_start $$, clock_by => 'device');

-- The truck goes out of range just after noon on 1 March.  The van reports on the next day too.
INSERT INTO reports VALUES ('truck', 1740830400000, 4.0), ('van', 1740830400000, 3.5), ('van', 1740916800000, 3.0);
SELECT windowing.refresh('fleet_hourly');

-- The truck comes back, and sends what it has saved up.  All of it counts.
INSERT INTO reports VALUES ('truck', 1740832200000, 9.5), ('truck', 1740920400000, 4.5);
SELECT windowing.refresh('fleet_hourly');
SELECT * FROM fleet_hourly ORDER BY device, window_start;

-- A range on the bounds becomes a range on sent_ms, so a query of one hour reads one partition.
EXPLAIN (COSTS OFF)
SELECT device, window_start, avg(celsius)
FROM reports, tumble(sent_ms, '5 minutes', unit => 'ms')
WHERE window_start >= '2025-03-02 12:00Z' AND window_end <= '2025-03-02 13:00Z'
GROUP BY device, window_start;
