# What a small change costs a stream whose windows are large, for aggregates that must keep values or subtract.
package Changes;

use strict;
use warnings;

use Bench qw(sql timed best same report speedup slowdown milliseconds time_and_memory);

my $REFRESH = q{SELECT windowing.refresh('result')};

# Ten days of rows, in order of time.  "visitor" has a fifth as many values as a day has rows, and "v" hardly repeats.
sub add_rows
{
	my ($rows) = @_;
	return <<"SQL";
INSERT INTO source
SELECT i, timestamptz '2025-01-01' + (i - 1) * (interval '10 days' / $rows), floor(random() * $rows / 50), round(random()::numeric * 1000, 2), random() * 1000
FROM generate_series(1, $rows) i;
SQL
}

# The 100 rows are spread over all ten windows.  Half of the visitors are new.
sub insert
{
	my ($rows) = @_;
	return "INSERT INTO source SELECT 0, timestamptz '2025-01-01' + random() * interval '10 days', floor(random() * $rows / 25), 1, random() * 1000 FROM generate_series(1, 100);";
}

sub update
{
	my ($rows) = @_;
	return "UPDATE source SET amount = amount + 1, v = random() * 1000 WHERE id = ANY (ARRAY(SELECT 1 + floor(random() * $rows)::int FROM generate_series(1, 100)));";
}

# The work, its aggregates, a row of numbers made of those, and the change.
my @CASES = (
	[ '100 inserts under `count(DISTINCT)`', 'count(DISTINCT visitor) AS a', 'sum(a)', \&insert ],
	[ '100 inserts under `percentile_cont`', 'percentile_cont(0.95) WITHIN GROUP (ORDER BY v) AS a', 'sum(a)', \&insert ],
	[ '100 updates under `sum` and `avg` of a `numeric`', 'sum(amount) AS a, avg(amount) AS b', 'sum(a), sum(b)', \&update ],
	[ '100 updates under `sum`, `min` and `max` of a `float8`', 'sum(v) AS a, min(v) AS b, max(v) AS c', 'sum(a), sum(b), sum(c)', \&update ]);

my $SOURCE = 'DROP TABLE IF EXISTS source CASCADE; CREATE TABLE source (id int, ts timestamptz, visitor int, amount numeric, v float8);';

sub create_stream
{
	my ($aggregates) = @_;
	return "SELECT windowing.create_stream('result', \$\$SELECT window_start, $aggregates FROM source, tumble(ts, '1 day') GROUP BY 1\$\$, grace => '1 month', paused => true); $REFRESH;";
}

# The time of the query by hand, whose answer must be the stream's.
sub time_query
{
	my ($case, $runs, $database) = @_;
	my ($work, $aggregates, $digest) = @{$case};
	my ($time, $expected) = timed("SELECT count(*), $digest FROM (SELECT date_bin('1 day', ts, 'epoch'), $aggregates FROM source GROUP BY 1) q", runs => $runs, database => $database);

	same($work, sql("SELECT count(*), $digest FROM result", $database), $expected);
	return $time;
}

# The two sizes have a database each, so that their steps can take turns.
my %ROWS = (postgres => 1_000_000, larger => 10_000_000);

sub time_step
{
	my ($case, $database) = @_;
	return timed($REFRESH, before => $case->[3]->($ROWS{$database}), runs => 10, database => $database);
}

# The times of a step, of one with ten times the rows, and of the query.
sub time_changes
{
	my ($case) = @_;

	sql(create_stream($case->[1]), $_) for keys %ROWS;
	my @times = (best(5, sub { time_step($case, 'postgres') }, sub { time_step($case, 'larger') }), time_query($case, 3));
	time_query($case, 1, 'larger');
	sql('DROP TABLE result', $_) for keys %ROWS;
	return \@times;
}

sub step_over_all
{
	my ($case) = @_;
	my ($step) = timed($REFRESH, before => $SOURCE . create_stream($case->[1]) . add_rows(1_000_000), runs => 3);

	sql('VACUUM ANALYZE source');
	return [ $step, time_query($case, 3) ];
}

sub changes
{
	sql("CREATE DATABASE larger; \\c larger\nCREATE EXTENSION windowing");
	sql($SOURCE . add_rows($ROWS{$_}) . 'CREATE INDEX ON source (id); CREATE INDEX ON source (ts); VACUUM ANALYZE source; CHECKPOINT', $_) for keys %ROWS;
	my @times = map { time_changes($_) } @CASES;
	sql('DROP DATABASE larger');

	foreach my $i (0 .. $#CASES)
	{
		my ($usual, $larger, $query) = @{ $times[$i] };

		speedup($CASES[$i][0], '`date_bin`', [ $usual, $query ]);
		slowdown('the same with 10x the rows', 'the usual', [ $larger, $usual ]);
		speedup('the same, a step over all 1M rows', '`date_bin`', step_over_all($CASES[$i]));
	}
	return sql('DROP TABLE source CASCADE');
}

# One window with 20M distinct values, which come in one step.
sub distinct
{
	sql($SOURCE . create_stream('count(DISTINCT visitor) AS a')
		  . q{INSERT INTO source (ts, visitor) SELECT '2025-01-01', i * 7919::bigint % 20000003 FROM generate_series(1, 20000000) i});
	my ($time, $peak, $answer) = time_and_memory("$REFRESH; SELECT count(*), sum(a) FROM result");

	same('20M distinct values', $answer, '1|20000000');
	report('20M distinct values in one window', sprintf('%s, %.0f MB', milliseconds($time), $peak), '`work_mem`, 4 MB', sprintf('%.1fx the memory', $peak / 4), q{});
	return sql('DROP TABLE source CASCADE');
}

1;
