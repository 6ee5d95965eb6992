#!/usr/bin/env perl
#
# Memory, the queue and the state stay bounded at scale.  "make soak" runs the full sizes.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use List::Util qw(max);
use Time::HiRes qw(sleep);
use Windowing qw(start_server sql eventually differences start_load stop_load);

plan skip_all => 'needs /proc to read memory use' unless -r '/proc/self/status';

my %size = $ENV{SOAK} ? (seconds => 600, streams => 200, keys => 1_000_000, rows => 20_000_000) : (seconds => 8, streams => 30, keys => 60_000, rows => 1_000_000);
my $node = start_server('main', "max_worker_processes = 12\nautovacuum_naptime = 5\nmax_wal_size = 2GB");
local $PostgreSQL::Test::Utils::timeout_default = 900;    ## no critic (ProhibitPackageVars)

# The worker's own memory, in MB.  work_mem is 4.
sub worker_memory
{
	my $pid = sql($node, 'SELECT worker_pid FROM windowing.streams LIMIT 1');
	return $pid && slurp_file("/proc/$pid/status") =~ /RssAnon:\s*(\d+)/x ? $1 / 1024 : 0;
}

sub peak_until
{
	my ($query) = @_;
	my $peak = 0;
	while (sql($node, $query) ne 't')
	{
		$peak = max($peak, worker_memory());
		sleep 0.05;
	}
	return $peak;
}

sub stays_small
{
	my ($peak, $name) = @_;
	note sprintf '%s: peak %.0f MB', $name, $peak;

	# AddressSanitizer holds on to freed memory.
	return $ENV{ASAN_OPTIONS} ? () : cmp_ok($peak, '<', 40, "memory stays within a few times work_mem: $name");
}

my $query = q{SELECT k, window_start, count(*) AS n, sum(v) AS total FROM e, tumble(ts, '1 second') GROUP BY 1, 2};
my $setup = "CREATE TABLE e (k int, ts timestamptz, v numeric); SELECT windowing.refresh(windowing.create_stream('s', \$\$$query\$\$, grace => '2 s'))";
my $caught_up = 'SELECT sum(pending_rows) = 0 FROM windowing.streams';
my $exact = 'SELECT ' . differences('SELECT k, window_start, n, total FROM s', $query) . ' = 0';
sql($node, $setup);

# Steady load, with an old snapshot held for the first half.
my $reader = $node->background_psql('postgres', timeout => 2 * $size{seconds} + 60);
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
my $load = start_load($node, q{INSERT INTO e SELECT i, clock_timestamp(), 1 FROM generate_series(1, 10) i}, '--client=2', '--rate=500');
my @samples;
foreach my $eighth (1 .. 8)
{
	sleep $size{seconds} / 8;
	$reader->quit if $eighth == 4;
	push @samples, [ worker_memory(), split /[|]/x, sql($node, <<'SQL') ];
SELECT extract(epoch FROM lag), (SELECT count(*) FROM s_windowing_state), pg_relation_size('s_windowing_queue') + pg_relation_size('s_windowing_state') FROM windowing.streams
SQL
	note sprintf 'memory %.1f MB, lag %.3f s, %d open windows, %d bytes of queue and state', @{ $samples[-1] };
}
stop_load($load);
eventually($node, $exact, 'exact after steady load');
stays_small(max(map { $_->[0] } @samples), 'steady load');
cmp_ok(max(map { $_->[2] } @samples), '<=', 60, 'only open windows have state');
if ($ENV{SOAK})
{
	cmp_ok($samples[-1][0] - $samples[1][0], '<', 1, 'memory is flat');
	cmp_ok($samples[-1][3], '<=', $samples[4][3] * 1.05, 'queue and state stop growing');
}

sql($node, "TRUNCATE e; DROP TABLE s; SELECT windowing.refresh(windowing.create_stream('s', \$\$$query\$\$, grace => '1 day'))");
sql($node, "INSERT INTO e SELECT i, '2025-01-01', 1 FROM generate_series(1, $size{keys}) i") for 1 .. 2;
stays_small(peak_until($caught_up), "$size{keys} open keys");
sql($node, 'DELETE FROM e WHERE k % 2 = 0');
stays_small(peak_until($caught_up), 'deleting half of them');
sql($node, "INSERT INTO e SELECT i % 100, timestamptz '2025-01-03' + i * interval '100 us', 1 FROM generate_series(1, $size{rows}) i");
stays_small(peak_until($caught_up), "a transaction of $size{rows} rows");
is(sql($node, $exact), 't', 'exact after all those');

# Each of these rows calls for a recompute of its own key and time.
my $sliding = q{SELECT k, window_start, count(*) AS n, sum(v) AS total FROM e, sliding(ts, '1 us') GROUP BY 1, 2};
my $scattered = "INSERT INTO e SELECT i, timestamptz '2025-01-03' + i * interval '1 ms', 1 FROM generate_series(1, $size{keys}) i";
sql($node, "TRUNCATE e; DROP TABLE s; SELECT windowing.refresh(windowing.create_stream('s', \$\$$sliding\$\$, grace => '0', on_late => 'repair')); $scattered");
stays_small(peak_until($caught_up), "sliding windows for $size{keys} keys");
sql($node, "$scattered WHERE i % 2 = 0");
stays_small(peak_until($caught_up), 'repairing half of them');
is(sql($node, 'SELECT ' . differences('SELECT k, window_start, n, total FROM s', $sliding)), '0', 'exact after those');

sql($node, <<"SQL");
TRUNCATE e;
DROP TABLE s;
SELECT format('SELECT windowing.create_stream(%L, %L)', 's' || i, \$\$$query\$\$) FROM generate_series(1, $size{streams}) i \\gexec
SQL
sql($node, 'INSERT INTO e VALUES (1, now(), 1)') for 1 .. 20;

# PostgreSQL's caches hold about 0.16 MB for the tables of each stream, whatever work_mem is.
stays_small(peak_until(q{SELECT bool_and(rows_in = 20) FROM windowing.streams}) - 0.16 * $size{streams}, "$size{streams} streams, less their caches");

foreach my $database (map { "d$_" } 1 .. 5)
{
	sql($node, "CREATE DATABASE $database");
	sql($node, "CREATE EXTENSION windowing; $setup; INSERT INTO e VALUES (1, now(), 1)", $database);
}
eventually($node, 'SELECT n = 1 FROM s', "database d$_ has its own worker", "d$_") for 1 .. 5;

done_testing();
