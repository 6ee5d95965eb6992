# Windowed queries, against the best that can be written by hand.
package Queries;

use strict;
use warnings;

use Bench qw(sql timed best has_extension same report speedup slowdown);
use Compare qw(compare copy_to_duckdb with_table);

my $FIVE = 'count(*) AS n, sum(v) AS total, avg(v) AS mean, min(v) AS low, max(v) AS high';

# Every column goes into the answer, so that none can be optimised away.
sub digest
{
	my ($query) = @_;
	return "SELECT count(*), sum(n), sum(total), sum(mean), sum(low), sum(high), sum(date_part('epoch', w)) FROM ($query) q";
}

sub ours
{
	my ($table, $generator, $where) = @_;
	return "SELECT k, window_start AS w, $FIVE FROM $table, $generator " . ($where // q{}) . ' GROUP BY 1, 2';
}

sub binned
{
	my ($table, $size, $where) = @_;
	return "SELECT k, date_bin('$size', ts, 'epoch') AS w, $FIVE FROM $table " . ($where // q{}) . ' GROUP BY 1, 2';
}

sub lagged
{
	my ($table, $gap, $aggregates) = @_;
	return <<"SQL";
SELECT k, min(ts) AS w, $aggregates FROM (
    SELECT *, sum(CASE WHEN gap > interval '$gap' THEN 1 ELSE 0 END) OVER (PARTITION BY k ORDER BY ts ROWS UNBOUNDED PRECEDING) AS island
    FROM (SELECT *, ts - lag(ts) OVER (PARTITION BY k ORDER BY ts) AS gap FROM $table) g) i GROUP BY k, island
SQL
}

sub compare_tumble
{
	my ($work, $table, $where, @more) = @_;
	return compare(work => $work, against => '`date_bin`',
		ours => digest(ours($table, q{tumble(ts, '5 minutes')}, $where)), theirs => digest(binned($table, '5 minutes', $where)), @more);
}

sub tumbles
{
	my %peers;
	if (has_extension('timescaledb'))
	{
		($peers{'`time_bucket`'}) = timed(digest("SELECT k, time_bucket('5 minutes', ts) AS w, $FIVE FROM events GROUP BY 1, 2"), runs => 2, database => 'timescaledb');
	}
	compare_tumble('5-minute tumble', 'events', undef, peers => \%peers);
	compare_tumble('with a `WHERE`', 'events', 'WHERE v > 1000 AND k <> 7');
	with_table('shuffled', 'SELECT * FROM events ORDER BY hashfloat8(v * 100 + k), hashint8(date_part(\'microseconds\', ts)::int8)', sub { compare_tumble('shuffled', 'shuffled') });
	with_table('named', q{SELECT ts, 'sensor-' || k AS k, v FROM events}, sub { compare_tumble('with a text key', 'named') });
	with_table('priced', 'SELECT ts, k, v::numeric(10, 2) AS v FROM events', sub { compare_tumble('of a `numeric`', 'priced') });

	my $tumble = digest(ours('events', q{tumble(ts, '5 minutes')}));
	my $zoned = digest(ours('events', q{tumble(ts, '5 minutes', 'America/Denver')}));
	my @helped = (setup => 'SET max_parallel_workers_per_gather = 1;');
	my ($serial, $parallel, $in_zone) = best(4, sub { timed($tumble, runs => 3) }, sub { timed($tumble, runs => 3, @helped) }, sub { timed($zoned, runs => 2) });
	my ($count, $parallel_count) = best(2, sub { timed('SELECT count(*) FROM events', runs => 3) }, sub { timed('SELECT count(*) FROM events', runs => 3, @helped) });
	same('with one parallel worker', (timed($tumble))[1], (timed($tumble, @helped))[1]);
	speedup('with one parallel worker', 'our serial plan', [ $parallel, $serial ], '`count(*)`' => $serial * $parallel_count / $count);
	return slowdown('in a time zone', 'in UTC', [ $in_zone, $serial ]);
}

sub hops
{
	compare(work => 'hop, 1 hour by 1 minute', against => 'pre-aggregating and expanding', runs => 1,
		ours => digest(ours('events', q{hop(ts, '1 hour', '1 minute')})), theirs => digest(<<"SQL"));
SELECT k, w - i * interval '1 minute' AS w, sum(n) AS n, sum(total) AS total, sum(total) / sum(n)::float8 AS mean, min(low) AS low, max(high) AS high
FROM (SELECT k, date_bin('1 minute', ts, 'epoch') AS w, count(*) AS n, sum(v) AS total, min(v) AS low, max(v) AS high FROM events GROUP BY 1, 2) p,
     generate_series(0, 59) s (i) GROUP BY 1, 2
SQL

	my @each;
	foreach my $size ('1 day', '5 minutes')
	{
		my ($time, $answer) = timed(digest(ours('events', "hop(ts, '$size', '1 minute')")), runs => 5);
		push @each, 1e6 * $time / (split /[|]/x, $answer)[0];
	}
	return report('hop at overlap 1,440', sprintf('%.0f ns a window', $each[0]), sprintf('at overlap 5, %.0f ns', $each[1]), sprintf('%.2fx the time', $each[0] / $each[1]), q{});
}

sub compare_sessions
{
	my ($work, $table) = @_;
	return compare(work => $work, against => 'the `lag()` idiom', runs => 1,
		ours => digest(ours($table, q{session(ts, '30 minutes')})), theirs => digest(lagged($table, '30 minutes', $FIVE)));
}

sub queries
{
	copy_to_duckdb('events');
	tumbles();
	hops();
	compare_sessions('30-minute sessions', 'events');

	# A key is active for about four minutes at a time, five times a day.
	return with_table('bursts', q{SELECT ts, (((row_number() OVER () / 10) + floor(random() * 1400)::int) % 100000)::int AS k, v FROM events},
		sub { compare_sessions('sessions, 100,000 keys in bursts', 'bursts') });
}

# Nexmark's window queries: hot items, highest bid, user sessions, and counts on processing time.
sub nexmark
{
	my $hottest = 'WITH c AS MATERIALIZED (%s) SELECT count(*), sum(auction), sum(n) FROM c JOIN (SELECT w, max(n) AS n FROM c GROUP BY w) m USING (w, n)';
	my $highest = q{SELECT count(*), sum(auction), sum(price) FROM bids JOIN (%s) m ON price = high AND ts >= w AND ts < w + interval '10 seconds'};
	my $counts = q{SELECT count(*), sum(n), sum(date_part('epoch', w)) FROM (%s) q};

	sql(<<'SQL');
CREATE UNLOGGED TABLE bids AS
SELECT timestamptz '2025-01-01' + i * interval '100 us' AS ts, (i / 150 - floor(random() ^ 2 * 100))::int8 AS auction,
       (i / 460 - floor(random() ^ 3 * 1000))::int8 AS k, floor(10 ^ (random() * 6) * 100)::int8 AS price
FROM generate_series(0, 1999999) i;
VACUUM (FREEZE, ANALYZE) bids;
SQL
	copy_to_duckdb('bids');
	compare(work => 'Nexmark q5, 2M bids', against => 'pre-aggregating and expanding',
		ours => sprintf($hottest, q{SELECT auction, window_start AS w, count(*) AS n FROM bids, hop(ts, '10 seconds', '2 seconds') GROUP BY 1, 2}),
		theirs => sprintf $hottest, q{SELECT auction, w - i * interval '2 seconds' AS w, sum(n)::int8 AS n }
		  . q{FROM (SELECT auction, date_bin('2 seconds', ts, 'epoch') AS w, count(*) AS n FROM bids GROUP BY 1, 2) p, generate_series(0, 4) s (i) GROUP BY 1, 2});
	compare(work => 'Nexmark q7', against => '`date_bin`',
		ours => sprintf($highest, q{SELECT window_start AS w, max(price) AS high FROM bids, tumble(ts, '10 seconds') GROUP BY 1}),
		theirs => sprintf $highest, q{SELECT date_bin('10 seconds', ts, 'epoch') AS w, max(price) AS high FROM bids GROUP BY 1});
	compare(work => 'Nexmark q11', against => 'the `lag()` idiom', runs => 1,
		ours => sprintf($counts, q{SELECT k, window_start AS w, count(*) AS n FROM bids, session(ts, '10 seconds') GROUP BY 1, 2}),
		theirs => sprintf $counts, lagged('bids', '10 seconds', 'count(*) AS n'));

	sql(q{CREATE TABLE arrivals (LIKE bids); SELECT windowing.create_stream('q12', $$SELECT k, window_start, count(*) FROM arrivals, tumble(now(), '10 seconds') GROUP BY 1, 2$$, paused => true)});
	my ($step) = timed(q{SELECT windowing.refresh('q12')}, before => 'INSERT INTO arrivals TABLE bids;');
	my ($plain, $expected) = timed('SELECT count(*), sum(n) FROM (SELECT k, count(*) AS n FROM bids GROUP BY k) q', runs => 2);
	same('Nexmark q12', sql('SELECT count(*), sum(count) FROM q12'), $expected);
	speedup('Nexmark q12, as one step', '`GROUP BY` alone, storing nothing', [ $step, $plain ]);
	return sql('DROP TABLE q12, arrivals, bids');
}

1;
