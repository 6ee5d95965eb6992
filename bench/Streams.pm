# What streams cost writers, how fast they step and load, and how they scale.
package Streams;

use strict;
use warnings;

use Carp qw(croak);
use IPC::Run qw(run start);
use Time::HiRes qw(sleep);

use Bench qw(sql timed best has_extension same report speedup slowdown milliseconds read_file time_and_memory);

my $FIVE = 'count(*) AS n, sum(v) AS total, avg(v) AS mean, min(v) AS low, max(v) AS high';
my $DIGEST = 'SELECT count(*), sum(n), sum(total), sum(mean), sum(low), sum(high) FROM';
my $INSERT = "INSERT INTO source VALUES (now(), floor(random() * 100), 1);\n";

sub binned { my ($table, $size) = @_; return "SELECT k, date_bin('$size', ts, 'epoch') AS w, $FIVE FROM $table GROUP BY 1, 2"; }

sub create_stream
{
	my ($table, $size, $options) = @_;
	return "SELECT windowing.create_stream('result', \$\$SELECT k, window_start, $FIVE FROM $table, tumble(ts, '$size') GROUP BY 1, 2\$\$" . ($options ? ", $options" : q{}) . ');';
}

sub create_rollup
{
	my ($table, $size) = @_;
	return "CREATE MATERIALIZED VIEW result WITH (timescaledb.continuous) AS SELECT k, time_bucket('$size', ts), $FIVE FROM $table GROUP BY 1, 2 WITH NO DATA;";
}

my $SOURCE = 'DROP TABLE IF EXISTS source CASCADE; CREATE TABLE source (ts timestamptz NOT NULL, k int, v float8); CREATE INDEX ON source (ts);';
my $HYPERTABLE = "$SOURCE SELECT create_hypertable('source', 'ts', create_default_indexes => false);";
my $REFRESH = q{SELECT windowing.refresh('result')};
my $ROLL_UP = q{CALL refresh_continuous_aggregate('result', NULL, NULL)};

# Ways to keep one-minute windows of "source": a name, a database and its set-up.
sub keepers
{
	my @keepers = ([ 'none', 'postgres', $SOURCE ], [ 'ours', 'postgres', $SOURCE . create_stream('source', '1 minute') . "$REFRESH;" ]);

	push @keepers, [ 'TimescaleDB', 'timescaledb', $HYPERTABLE . create_rollup('source', '1 minute') . "$ROLL_UP;" ] if has_extension('timescaledb');
	push @keepers, [ 'pg_ivm', 'pg_ivm', "$SOURCE SET search_path = public, pgivm; SELECT create_immv('result', \$\$" . binned('source', '1 minute') . '$$);' ] if has_extension('pg_ivm');
	return @keepers;
}

sub write_file
{
	my ($name, $text) = @_;
	open my $file, '>', $name or croak "$name: $!";
	print {$file} $text;
	return close $file;
}

sub time_copy
{
	my (undef, $database, $setup) = @{ +shift };
	return timed("COPY source FROM '$ENV{PWD}/rows.csv' CSV", before => "$setup CHECKPOINT;", database => $database);
}

# In ms for each transaction.
sub time_inserts
{
	my ($keeper, $durable) = @_;
	my (undef, $database, $setup) = @{$keeper};
	my $output;

	local $ENV{PGOPTIONS} = "-c synchronous_commit=$durable";
	sql("$setup CHECKPOINT", $database);
	run([ qw(pgbench -n -c 2 -T 2 -f insert.sql), $database ], '>&', \$output) or croak $output;
	return 1000 / ($output =~ /^tps\ =\ ([\d.]+)/mx)[0];
}

sub writes
{
	my ($none, $ours, @peers) = keepers();

	sql(q{\copy (SELECT * FROM events LIMIT 1000000) TO 'rows.csv' CSV});
	my ($plain, $streamed) = best(3, sub { time_copy($none) }, sub { time_copy($ours) });
	slowdown('`COPY` of 1M rows', 'no stream', [ $streamed, $plain ], map { sprintf '%s %.2fx', $_->[0], (time_copy($_))[0] / $plain } @peers);

	write_file('insert.sql', $INSERT);
	foreach my $durable (qw(on off))
	{
		($plain, $streamed) = best(4, sub { time_inserts($none, $durable) }, sub { time_inserts($ours, $durable) });
		sql($REFRESH);
		same('one-row inserts', sql("$DIGEST result"), sql("$DIGEST (" . binned('source', '1 minute') . ') q'));
		report($durable eq 'on' ? 'one-row inserts' : 'with `synchronous_commit` off', sprintf('%.0f a second', 1000 / $streamed), sprintf('no stream, %.0f', 1000 / $plain),
			sprintf('%.2fx the rate', $plain / $streamed), join ', ', map { sprintf '%s %.2fx', $_->[0], $plain / time_inserts($_, $durable) } @peers);
	}
	return sql('DROP TABLE source CASCADE');
}

my $MILLION = 'INSERT INTO source SELECT * FROM events LIMIT 1000000;';

sub time_step
{
	my ($options) = @_;
	return timed($REFRESH, before => "$SOURCE DROP INDEX source_ts_idx;" . create_stream('source', '1 hour', join ', ', 'paused => true', $options // ()) . "$REFRESH; $MILLION", runs => 3);
}

sub first_load
{
	my %peers;
	my ($load) = timed($REFRESH, before => 'DROP TABLE IF EXISTS result;' . create_stream('events', '1 minute', 'paused => true'), runs => 3);
	my ($view) = timed('REFRESH MATERIALIZED VIEW plain', setup => 'CREATE MATERIALIZED VIEW plain AS ' . binned('events', '1 minute') . ' WITH NO DATA;', runs => 2);

	same('first load', sql("$DIGEST result"), sql("$DIGEST plain"));
	sql('DROP MATERIALIZED VIEW plain; DROP TABLE result');
	($peers{TimescaleDB}) = timed($ROLL_UP, setup => "$HYPERTABLE INSERT INTO source TABLE events; ANALYZE source;" . create_rollup('source', '1 minute'), database => 'timescaledb') if has_extension('timescaledb');
	return speedup('first load, 1-minute windows', '`REFRESH MATERIALIZED VIEW`', [ $load, $view ], %peers);
}

sub late_row
{
	my @times = map {
		(timed($REFRESH, runs => 50, before => q{INSERT INTO source VALUES ('2025-01-01 01:00', 1, 1);},
			setup => "$SOURCE $MILLION" . create_stream('source', $_, q{grace => '4 hours', paused => true}) . "$REFRESH;"))[0]
	} '1 day', '1 minute';
	return slowdown('a late row, 1-day window', '1-minute window', \@times);
}

sub steps
{
	my %peers;
	my ($counted, $step) = best(2, sub { time_step(q{emit => 'on_time', early => 'new_rows >= 100'}) }, sub { time_step() });
	my ($plain, $expected) = timed("$DIGEST (" . binned('source', '1 hour') . ') q', setup => 'VACUUM ANALYZE source;', runs => 3);

	same('step', sql("$DIGEST result"), $expected);
	($peers{TimescaleDB}) = timed($ROLL_UP, setup => $HYPERTABLE . create_rollup('source', '1 hour') . "$ROLL_UP; $MILLION", database => 'timescaledb') if has_extension('timescaledb');
	speedup('a step over 1M new rows', '`date_bin` over them', [ $step, $plain ], %peers);

	slowdown('the same with a count trigger', 'without', [ $counted, $step ]);
	late_row();
	sql('DROP TABLE source CASCADE');
	return first_load();
}

# Nanoseconds that our processes have run for.
sub time_on_cpu
{
	my $total = 0;
	$total += (split /\s/x, read_file("/proc/$_/schedstat"))[0] // 0 for split /\n/x, sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'windowing%'});
	return $total;
}

sub create_probed { return sql($SOURCE . create_stream('source', '1 minute') . "$REFRESH; CHECKPOINT"); }

# Run a statement, and then commit rows one at a time until a condition holds.  Returns the median and p99 of their waits to be seen.
sub probe
{
	my ($done, $first, $rows) = @_;

	$rows //= '(now(), probe, 1)';
	return split /[|]/x, (split /\n/x, sql(<<"SQL"))[-1];
CREATE TEMP TABLE waits (ms float8);
SET enable_seqscan = off;
$first;
DO \$\$
DECLARE
    committed timestamptz;
BEGIN
    FOR probe IN 1000 .. 1000000 LOOP
        INSERT INTO source VALUES $rows;
        COMMIT;
        committed := clock_timestamp();
        WHILE NOT EXISTS (SELECT FROM result WHERE k = probe) LOOP
            PERFORM pg_sleep(0.001);
        END LOOP;
        INSERT INTO waits VALUES (extract(epoch FROM clock_timestamp() - committed) * 1000);
        EXIT WHEN $done;
        PERFORM pg_sleep(random() * 0.02);
    END LOOP;
END \$\$;
SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY ms), percentile_disc(0.99) WITHIN GROUP (ORDER BY ms) FROM waits;
SQL
}

sub latency
{
	create_probed();
	write_file('insert.sql', $INSERT);
	my $writers = start([qw(pgbench -n -c 8 -R 2000 -T 12 -f insert.sql)], '>&', \my $output);
	my ($median, $p99) = probe('probe = 1399', q{});

	$writers->finish;
	my ($rate) = $output =~ /^tps\ =\ (\d+)/mx;
	report("commit to visible, $rate commits a second", 'p99 ' . milliseconds($p99), q{}, 'median ' . milliseconds($median), q{});

	# Any helper has left by then.
	sleep 6;
	my $before = time_on_cpu();
	sleep 5;
	my $share = (time_on_cpu() - $before) / 5e7;
	report('idle', sprintf('%.2f%% of a core', $share), q{}, q{}, q{});
	return sql('DROP TABLE source CASCADE');
}

# Run some work on the usual table and on a larger one, whose count and total should be some times the usual.
sub report_growth
{
	my ($work, $table, $times, $statement) = @_;
	my @base = time_and_memory($statement->('events'));
	my @larger = time_and_memory($statement->($table));

	same($work, join('|', map { $times * $_ } (split /[|]/x, $base[2])[ 1, 2 ]), join '|', (split /[|]/x, $larger[2])[ 1, 2 ]);
	return report($work, sprintf('%s, %.0f MB', milliseconds($larger[0]), $larger[1]), sprintf('the usual, %s, %.0f MB', milliseconds($base[0]), $base[1]),
		sprintf('%.1fx the time', $larger[0] / $base[0]), q{});
}

sub scale
{
	my $tumble = sub { "$DIGEST (SELECT k, window_start, $FIVE FROM $_[0], tumble(ts, '5 minutes') GROUP BY 1, 2) q" };
	my $load = sub { create_stream($_[0], '1 minute', 'paused => true') . "$REFRESH; $DIGEST result; DROP TABLE result" };

	sql('CREATE UNLOGGED TABLE wide AS SELECT ts, k * 10 + floor(random() * 10)::int AS k, v FROM events; VACUUM (FREEZE) wide');
	sql($tumble->($_)) for qw(events wide);
	report_growth('tumble, 10x the keys and windows', 'wide', 1, $tumble);

	sql('DROP TABLE wide; CREATE UNLOGGED TABLE long AS ' . join(' UNION ALL ', map { "SELECT ts + '$_ hours' AS ts, k, v FROM events" } map { 24 * $_ } 0 .. 9) . '; VACUUM long');
	report_growth('tumble, 10x the rows', 'long', 10, $tumble);
	report_growth('first load, 10x the rows', 'long', 10, $load);
	return sql('DROP TABLE long');
}

1;
