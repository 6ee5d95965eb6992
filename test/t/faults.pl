#!/usr/bin/env perl
#
# Kill the worker, a writer and the server at random moments, and promote a standby.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use Windowing qw(start_server sql eventually differences start_load stop_load slow_down workers);

my $kills = $ENV{SOAK} ? 240 : 16;
my $node = start_server('main', "restart_after_crash = on\nwindowing.load_batch_rows = 1000\nwindowing.max_workers = 3", allows_streaming => 1);
srand 1;

my %queries = (
	sums => q{SELECT k, window_start, window_end, count(*) AS n, sum(v) AS total FROM e, hop(ts, '4 s', '2 s') GROUP BY 1, 2, 3},
	visits => q{SELECT k, window_start, window_end, count(*) AS n, sum(DISTINCT v) AS total FROM e, session(ts, '100 ms') GROUP BY 1, 2, 3});
my $writes = <<'SQL';
\set k random(1, 10)
\set back random(1, 300)
BEGIN;
INSERT INTO e (k, ts, v) SELECT :k, clock_timestamp() - random() * interval '2 s', i FROM generate_series(1, 5) i;
SAVEPOINT doubt;
INSERT INTO e (k, ts, v) VALUES (:k, now(), 1000);
ROLLBACK TO doubt;
UPDATE e SET v = v + 1 WHERE id = (SELECT id FROM e WHERE id < lastval() - :back ORDER BY id DESC LIMIT 1 FOR UPDATE SKIP LOCKED);
DELETE FROM e WHERE id = lastval() - 2;
COMMIT;
SQL

sub create_stream
{
	my ($name, $query) = @_;
	return sql($node, "SELECT windowing.drop_stream('$name', true); SELECT windowing.create_stream('$name', \$\$$query\$\$, grace => '1 day', changes => 'retracting')");
}

sub is_exact
{
	my ($server, $name, $query, $when) = @_;

	# After a restart, this starts the worker.
	sql($server, 'SELECT count(*) FROM windowing.streams');
	return eventually($server, 'SELECT ' . differences("SELECT k, window_start, window_end, n, total FROM $name", $query) . ' = 0', "$name is exact $when");
}

sql($node, 'CREATE TABLE e (id bigserial PRIMARY KEY, k int, ts timestamptz, v int); CREATE INDEX ON e (ts)');
create_stream($_, $queries{$_}) for sort keys %queries;
slow_down($node, 'visits', 0.1);
sql($node, q{INSERT INTO e (k, ts, v) SELECT 1, now() - i * interval '10 ms', 1 FROM generate_series(1, 10000) i});

# A reader outside the database, which knows only the last emission_id that it saw.
my ($cursor, $repeats, %balance) = (0, 0);
sub read_feed
{
	foreach (split /\n/x, sql($node, "SELECT emission_id, k || ' ' || window_start, weight * n FROM sums_changes WHERE emission_id > $cursor ORDER BY 1"))
	{
		my ($id, $window, $change) = split /[|]/x;
		$repeats++ if $id != $cursor + 1;
		$cursor = $id;
		$balance{$window} += $change;
	}
	return;
}

sub pid_of
{
	my ($condition) = @_;
	$node->poll_query_until('postgres', "SELECT count(*) > 0 FROM pg_stat_activity WHERE $condition") or BAIL_OUT("no process with $condition");
	return sql($node, "SELECT pid FROM pg_stat_activity WHERE $condition ORDER BY random() LIMIT 1");
}

# SIGKILL makes the postmaster restart everything.
sub kill_and_recover
{
	my ($condition) = @_;
	my $pid = pid_of($condition);
	my $offset = -s $node->logfile;

	PostgreSQL::Test::Utils::system_or_bail('pg_ctl', 'kill', 'KILL', $pid);
	$node->wait_for_log(qr/ready\ to\ accept\ connections/x, $offset);
	return;
}

my $worker = q{backend_type = 'windowing worker' AND datname = 'postgres'};
my @faults = (
	sub { sql($node, 'SELECT pg_terminate_backend(' . pid_of($worker) . ')') },
	sub { kill_and_recover($worker) },
	sub { kill_and_recover(q{application_name = 'pgbench'}) },
	sub { $node->stop('immediate'); $node->start });

my $kills_among_several = 0;
foreach my $round (0 .. $kills - 1)
{
	create_stream('reloaded', $queries{sums}) if $round % 5 == 0;
	my $load = start_load($node, $writes, '--client=3', '--rate=200');
	sleep 0.1 + rand 0.4;
	read_feed();
	$kills_among_several++ if sql($node, 'SELECT ' . workers()) > 1;
	$faults[ $round % @faults ]->();
	stop_load($load);
	next if $round % 40 != 39;
	is_exact($node, $_, $queries{$_}, 'after ' . ($round + 1) . ' kills') for sort keys %queries;
}
is_exact($node, $_, $queries{$_}, "after $kills kills") for sort keys %queries;
is_exact($node, 'reloaded', $queries{sums}, 'though its loads were cut short');
cmp_ok($kills_among_several, '>', 0, 'several workers were at it');
cmp_ok(sql($node, 'SELECT count(*) FROM e'), '>', 10_000 + 20 * $kills, 'the writers did write');

read_feed();
is($repeats, 0, 'the reader met each emission once');
is_deeply({ map { $_ => $balance{$_} } grep { $balance{$_} } keys %balance },
	{ map { split /[|]/x } split /\n/x, sql($node, q{SELECT k || ' ' || window_start, n FROM sums}) }, 'and rebuilt the table');

# After a crash the worker comes back with no write or status read.
kill_and_recover($worker);
eventually($node, "SELECT count(*) = 1 FROM pg_stat_activity WHERE $worker", 'the worker recovers unaided');

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
my $load = start_load($node, $writes, '--client=3', '--rate=500');

# Reading heap pages directly must see just what the snapshot does, while rows change.
my $plain = q{SELECT k, date_bin('1 s', ts, 'epoch'), count(*), sum(v) FROM e GROUP BY 1, 2};
my $panes = q{SELECT k, window_start, count(*), sum(v) FROM e, tumble(ts, '1 s') GROUP BY 1, 2};
is(sql($_, scalar(('SELECT ' . differences($panes, $plain) . ';') x 10)), join("\n", ('0') x 10), 'the pane plan is right under concurrent updates on ' . $_->name) for $node, $standby;
is(sql($standby, q{SELECT count(*) FROM windowing.streams WHERE state = 'running' AND worker_pid IS NULL}), '3', 'a standby serves the status');

# Stop the primary in the middle of a step, with some of it replicated.
sql($node, <<'SQL');
CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_sleep(600) WHERE current_setting('cluster_name') = 'main';
    RETURN NULL;
END $$;
CREATE TRIGGER stall AFTER INSERT ON sums_changes EXECUTE FUNCTION stall();
SQL
pid_of("$worker AND wait_event = 'PgSleep'");
$node->wait_for_catchup($standby, 'replay', $node->lsn('flush'));
$node->stop('immediate');
stop_load($load);

$standby->promote;
cmp_ok(sql($standby, q{SELECT pending_rows + rows_in FROM windowing.streams WHERE name = 'sums'}), '>', 0, 'a promoted standby has the streams');
is_exact($standby, $_, $queries{$_}, 'after failover') for sort keys %queries;
is(sql($standby, q{SELECT count(*) FROM windowing.verify('sums')}), '0', 'and verify agrees');

done_testing();
