#!/usr/bin/env perl
#
# Distributed streams stay exact while writers span shards, shards move, nodes come and go, and any node is killed.
use strict;
use warnings;

use Citus qw(start_cluster start_node add_node move_shard rows_of);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use Windowing qw(sql eventually start_load stop_load);

my @nodes = start_cluster();
my $node = $nodes[0];
my ($moves, $kills) = $ENV{SOAK} ? (20, 21) : (4, 6);
srand 1;

my %queries = (
	sums => q{SELECT k, window_start, count(*) AS n, sum(v) AS total FROM e, hop(ts, '4 s', '2 s') GROUP BY 1, 2},
	visits => q{SELECT k, window_start, count(*) AS n, sum(DISTINCT v) AS total FROM e, session(ts, '300 ms') GROUP BY 1, 2});

# A stream on processing time can recompute nothing, so it would show any row that was lost or doubled.
sql($node, <<'SQL');
CREATE TABLE e (k int, id bigserial, ts timestamptz, v int, PRIMARY KEY (k, id));
CREATE INDEX ON e (ts);
SELECT create_distributed_table('e', 'k');
SELECT windowing.create_stream('arrivals', $$SELECT k, window_start, count(*) AS n FROM e, tumble(now(), '5 s') GROUP BY 1, 2$$);
SQL
sql($node, "SELECT windowing.create_stream('$_', \$\$$queries{$_}\$\$, grace => '1 day', changes => 'retracting')") for sort keys %queries;
sql($node, q{SELECT windowing.create_stream('minutes', $$SELECT k, w.window_start, sum(n) AS n FROM sums, tumble(sums.window_start, '1 min') w GROUP BY 1, 2$$)});

my $writes = <<'SQL';
\set k random(1, 30)
BEGIN;
INSERT INTO e (k, ts, v) VALUES (:k, now(), 1), (:k + 1, now(), 2), (:k + 2, now(), 3);
UPDATE e SET v = v + 1 WHERE k = :k AND ts = now();
\if :k = 7
ROLLBACK;
\else
COMMIT;
\endif
SQL

sub all_are_exact
{
	my ($when) = @_;

	eventually($node, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'}, 'the writers have stopped');
	$_->poll_query_until('postgres', 'SELECT count(*) = 0 FROM pg_prepared_xacts') for @nodes;
	eventually($node, q{SELECT bool_and(state = 'running' AND pending_rows = 0 AND rows_late = 0) FROM windowing.streams}, "the streams catch up unaided $when");
	sql($node, q{SELECT windowing.refresh('minutes')});

	my $rows = sql($node, 'SELECT count(*) FROM e');
	note "$rows rows";
	is(rows_of($node, "SELECT k, window_start, n, total FROM $_"), rows_of($node, $queries{$_}), "$_ is exact") for sort keys %queries;
	is(sql($node, 'SELECT sum(n) FROM arrivals; SELECT sum(n) / 2 = ' . "$rows FROM minutes; SELECT sum(weight * n) FROM visits_changes"), "$rows\nt\n$rows",
		'and so are the arrivals, the chain and the feed');
	is(sql($node, 'SELECT bool_and(n = last) FROM (SELECT count(*) AS n, max(emission_id) AS last FROM sums_changes GROUP BY shard) s'), 't', 'no emission is numbered twice');
	return;
}

# Citus may itself fail a write that meets the end of a move, and pgbench then ends that client.  So each round has new ones.
sub while_writing
{
	my ($work) = @_;
	my $load = start_load($node, $writes, '--client=3', '--rate=100');

	sleep 0.2 + rand 0.2;
	$work->();
	sleep 0.1;
	return stop_load($load);
}

foreach my $mode (qw(block_writes force_logical))
{
	my $output = join q{}, map { while_writing(sub { move_shard($node, 'e', int rand 6, $mode) }) } 1 .. $moves;

	unlike($output, qr/ERROR/x, "no write fails in $moves moves by $mode");
	all_are_exact('after those');
}

push @nodes, start_node('worker_3');
while_writing(sub { add_node($node, $nodes[-1]); sql($node, q{SELECT rebalance_table_shards(shard_transfer_mode => 'force_logical')}) });
cmp_ok(sql($node, 'SELECT count(*) FROM citus_shards WHERE nodeport = ' . $nodes[-1]->port), '>', 0, 'a new node gets shards');
all_are_exact('after a rebalance');
while_writing(sub { sql($node, "SELECT citus_drain_node('127.0.0.1', " . $nodes[1]->port . ')') });
all_are_exact('after a node is drained');

# SIGKILL makes a postmaster restart all its processes.
foreach my $round (1 .. $kills)
{
	my $victim = $nodes[ (0, 2, 3)[ $round % 3 ] ];

	while_writing(sub {
		my $offset = -s $victim->logfile;
		my $pid = sql($victim, q{SELECT pid FROM pg_stat_activity WHERE backend_type IN ('windowing worker', 'checkpointer') ORDER BY backend_type DESC LIMIT 1});

		PostgreSQL::Test::Utils::system_or_bail('pg_ctl', 'kill', 'KILL', $pid);
		$victim->wait_for_log(qr/ready\ to\ accept\ connections/x, $offset);
	});
}
all_are_exact('after the kills');

done_testing();
