# Streams with very many windows open, and streams that share their workers with heavy ones.
package Crowds;

use strict;
use warnings;

use List::Util qw(sum);

use Bench qw(sql same report slowdown median milliseconds);
use Streams;

my $SOURCE = 'CREATE TABLE source (k int, ts timestamptz, v float8); CREATE UNLOGGED TABLE batch (LIKE source);';

sub create_stream
{
	my ($name, $query, $options) = @_;
	return "SELECT windowing.refresh(windowing.create_stream('$name', \$\$$query\$\$, " . ($options // 'paused => true') . '));';
}

# For each batch of rows, run some statements in turn.  Returns a list of [ms, bytes of WAL] for each.
sub measure
{
	my ($batches, @statements) = @_;
	my $timed = join q{}, map { "SELECT pg_current_wal_insert_lsn() AS lsn \\gset\n\\timing on\n$_;\n\\timing off\nSELECT pg_current_wal_insert_lsn() - :'lsn' AS wal \\gset\n\\echo WAL :wal\n" } @statements;
	my $output = sql("SET synchronous_commit = off;\n" . join q{}, map { "TRUNCATE batch; INSERT INTO batch $_; INSERT INTO source TABLE batch; ANALYZE batch;\n$timed" } @{$batches});
	my ($turn, @results) = (0);

	while ($output =~ /^Time:\ ([\d.]+).*\nWAL\ (\d+)/gmx)
	{
		push @{ $results[ $turn++ % @statements ] }, [ $1, $2 ];
	}
	return @results;
}

# What one would write to keep a table of windows from a table of the new rows.
sub upsert
{
	my ($table, $size) = @_;

	sql("CREATE TABLE $table (k int, w timestamptz, n int8, total float8, high float8, PRIMARY KEY (w, k))");
	return "INSERT INTO $table AS r SELECT k, date_bin('$size', ts, 'epoch'), count(*), sum(v), max(v) FROM batch GROUP BY 1, 2 "
	  . 'ON CONFLICT (w, k) DO UPDATE SET n = r.n + excluded.n, total = r.total + excluded.total, high = greatest(r.high, excluded.high)';
}

sub totals { my ($generator) = @_; return "SELECT k, window_end, count(*) AS n, sum(v) AS total, max(v) AS high FROM source, $generator GROUP BY 1, 2"; }

sub against_upserts
{
	my ($work, $against, $batches, $stream, $by_hand) = @_;
	my @results = measure($batches, "SELECT windowing.refresh('$stream')", $by_hand);
	my @times = map { median(map { $_->[0] } @{$_}) } @results;
	my @wal = map { median(map { $_->[1] } @{$_}) } @results;

	same($work, map { sql("SELECT count(*), sum(n), sum(total), sum(high) FROM $_") } $stream, "${stream}_by_hand");
	return report($work, milliseconds($times[0]), "$against, " . milliseconds($times[1]), sprintf('%.2fx the time, %.2fx the WAL', $times[0] / $times[1], $wal[0] / $wal[1]), q{});
}

sub many_windows
{
	my $rows = q{SELECT k, '2025-01-01', random() * 1000 FROM generate_series(1, 100000) k ORDER BY random()};

	sql($SOURCE . create_stream('hours', totals(q{tumble(ts, '1 hour')})));
	against_upserts('a step over 20,000 of 100,000 open windows', 'an upsert', [ $rows, ("$rows LIMIT 20000") x 20 ], 'hours', upsert('hours_by_hand', '1 hour'));
	return sql('DROP TABLE source, batch, hours_by_hand CASCADE');
}

sub chain
{
	my $rollup = q{SELECT k, w.window_start, sum(n) AS n, sum(total) AS total, max(high) AS high FROM %1$s, tumble(%1$s.window_start, '%2$s') w GROUP BY 1, 2};
	my @minutes = map { "SELECT k, timestamptz '2025-01-01' + '$_ minutes', random() * 1000 FROM generate_series(1, 50000) k" } 1 .. 13;
	my @upserts = (upsert('minutes_by_hand', '1 minute'), upsert('hours_by_hand', '1 hour'), upsert('days_by_hand', '1 day'));

	sql($SOURCE . create_stream('minutes', totals(q{tumble(ts, '1 minute')}) =~ s/window_end/window_start/rx)
		  . create_stream('hours', sprintf $rollup, 'minutes', '1 hour') . create_stream('days', sprintf $rollup, 'hours', '1 day'));
	against_upserts('a minute, hour and day chain, 50,000 devices', 'three upserts', \@minutes, 'days', join ' \; ', @upserts);
	return sql('DROP TABLE source, batch, minutes_by_hand, hours_by_hand, days_by_hand CASCADE');
}

# Each step takes a minute of 100 keys.  The steps of a whole day are averaged, since a few must flush what is pending.
sub long_hop
{
	my $hop = totals(q{hop(ts, '1 day', '1 minute')});
	my $minutes = q{SELECT i %% 100, timestamptz '2025-01-01' + i * interval '60 ms', floor(random() * 1000) FROM generate_series(%d * 1000, %d * 1000 + 999) i};
	my @streams = qw(tumbling on_time current);

	sql($SOURCE . 'INSERT INTO source ' . sprintf($minutes, 0, 1439) . ';' . create_stream('tumbling', totals(q{tumble(ts, '1 minute')}))
		  . join q{}, map { create_stream($_, $hop, "emit => '$_', paused => true") } @streams[ 1, 2 ]);
	my @results = measure([ map { sprintf $minutes, $_, $_ } 1440 .. 2879 ], map { "SELECT windowing.refresh('$_')" } @streams);
	my @times = map { sum(map { $_->[0] } @{$_}) / @{$_} } @results;

	foreach my $i (1, 2)
	{
		same($streams[$i], sql(qq{SELECT sum(n), sum(total) FROM "$streams[$i]" WHERE window_end = '2025-01-02 18:00'}),
			sql(q{SELECT count(*), sum(v) FROM source WHERE ts >= '2025-01-01 18:00' AND ts < '2025-01-02 18:00'}));
		slowdown("a step of a hop of 1 day by 1 minute, `$streams[$i]`", 'a 1-minute tumble', [ @times[ $i, 0 ] ]);
	}
	return sql('DROP TABLE source, batch CASCADE');
}

# The wait of a stream that gets one row at a time, from the start of another's heavy work until that is done.
sub light_stream
{
	my $heavy = q{SELECT windowing.create_stream('heavy', $$SELECT k, window_start, count(DISTINCT v) AS n FROM %s, tumble(ts, '10 seconds') GROUP BY 1, 2$$%s)};
	my $backlog = 'CREATE TABLE backlog (LIKE events);' . sprintf($heavy, 'backlog', ', paused => true') . q{; SELECT windowing.refresh('heavy'); INSERT INTO backlog TABLE events;};
	my $slow = q{CREATE TABLE backlog AS TABLE events LIMIT 1; SELECT windowing.refresh(windowing.create_stream('heavy', }
	  . q{$$SELECT k, window_start, count(*) AS n FROM backlog, hop(ts, '1 day', '1 minute') GROUP BY 1, 2$$, paused => true)); }
	  . q{INSERT INTO backlog SELECT '2025-01-01', k, 1 FROM generate_series(1, 1000) k;};
	my $resume = q{SELECT windowing.resume('heavy')};

	foreach my $case ([ 'a first load', q{}, sprintf $heavy, 'events', q{} ], [ 'a backlog', $backlog, $resume ], [ 'a slow step', $slow, $resume ])
	{
		my ($work, $setup, $start) = @{$case};

		Streams::create_probed();
		sql("$setup CHECKPOINT; SELECT pg_sleep(6)");
		my ($median, $p99) = Streams::probe(q{(SELECT state = 'running' AND pending_rows = 0 FROM windowing.streams WHERE name = 'heavy')}, $start);
		report("commit to visible, beside $work", 'p99 ' . milliseconds($p99), q{}, 'median ' . milliseconds($median), q{});
		sql('DROP TABLE IF EXISTS source, heavy, backlog CASCADE');
	}
	return;
}

sub crowds
{
	many_windows();
	chain();
	long_hop();
	return light_stream();
}

1;
