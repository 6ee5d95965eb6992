#!/usr/bin/env perl
#
# Beside other extensions, in another schema, with JIT, and behind a pooler.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use IPC::Run;
use Windowing qw(start_server sql eventually differences has_extension);

my $node = start_server('main');
my $statistics = has_extension($node, 'pg_stat_statements');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'pg_stat_statements'\npg_stat_statements.track = all") if $statistics;
$node->append_conf('postgresql.conf', 'jit_above_cost = 0');
$node->restart;

my $rows = q{INSERT INTO e SELECT i % 3, timestamptz '2025-01-01' + i * interval '1 min', i % 50 FROM generate_series};
sql($node, <<"SQL");
DROP EXTENSION windowing;
CREATE SCHEMA "Else where";
CREATE EXTENSION windowing SCHEMA "Else where";
CREATE TABLE e (k int, ts timestamptz NOT NULL, v int) PARTITION BY RANGE (ts);
CREATE TABLE e_rest PARTITION OF e DEFAULT;
$rows(1, 500) i;
SQL

# A stream of some aggregates must match plain SQL, with no recomputing.
sub keeps_current
{
	my ($name, $aggregates) = @_;
	my $plain = "SELECT k, date_bin('1 day', ts, 'epoch'), $aggregates FROM e GROUP BY 1, 2";
	my $query = qq{SELECT k, window_start, $aggregates AS x FROM e, "Else where".tumble(ts, '1 day') GROUP BY 1, 2};

	is(sql($node, 'SELECT ' . differences($query, $plain)), '0', "$name in a query");
	like(sql($node, "EXPLAIN $query"), qr/Panes/x, "$name combines");
	sql($node, "SELECT windowing.refresh(windowing.create_stream('s', \$\$$query\$\$, grace => '1 year')); $rows(501, 600) i; $rows(601, 2000) i");
	eventually($node, 'SELECT ' . differences('SELECT k, window_start, x FROM s', $plain) . ' = 0', "$name in a stream");
	return sql($node, q{DROP TABLE s; DELETE FROM e WHERE ts > '2025-01-01 08:20'});
}

keeps_current('an expression under JIT', 'sum(v * 2 + k) + 1');
sql($node, 'ALTER DATABASE postgres SET jit = off');
is(sql($node, q{SELECT count(*) FROM "Else where".session('e', 'ts', '1 hour')}), '500', 'a table form in another schema');

my %sketches = (
	hll => 'round(hll_cardinality(hll_add_agg(hll_hash_integer(v))))',
	tdigest => 'round(tdigest_percentile(v % 2 + 7, 100, 0.99))',
	first_last_agg => 'first(k) + last(k)');
foreach my $name (sort keys %sketches)
{
  SKIP:
	{
		skip "$name is not installed", 1 unless has_extension($node, $name);
		sql($node, "CREATE EXTENSION $name");
		$name eq 'first_last_agg'
		  ? is(sql($node, qq{SELECT sum(x) FROM (SELECT $sketches{$name} AS x FROM e, "Else where".tumble(ts, '1 day') GROUP BY k, window_start) s}), '6', "$name in a query")
		  : keeps_current($name, $sketches{$name});
	}
}

SKIP:
{
	skip 'pg_stat_statements is not installed', 1 unless $statistics;
	cmp_ok(sql($node, q{CREATE EXTENSION pg_stat_statements; SELECT count(*) FROM pg_stat_statements WHERE query ~ 'tumble'}), '>', 0, 'pg_stat_statements sees windowed queries');
}

SKIP:
{
	skip 'pg_partman is not installed', 1 unless has_extension($node, 'pg_partman');
	my $type = sql($node, q{SELECT default_version < '5' FROM pg_available_extensions WHERE name = 'pg_partman'}) eq 't' ? q{'native', 'daily'} : q{'1 day'};
	sql($node, <<"SQL");
CREATE EXTENSION pg_partman;
CREATE TABLE managed (ts timestamptz NOT NULL) PARTITION BY RANGE (ts);
SELECT windowing.create_stream('daily', \$\$SELECT window_start, count(*) FROM managed, "Else where".tumble(ts, '1 day') GROUP BY 1\$\$);
SELECT create_parent('public.managed', 'ts', $type);
INSERT INTO managed SELECT now() + i * interval '1 day' FROM generate_series(0, 3) i;
SELECT run_maintenance();
INSERT INTO managed VALUES (now() + '6 days');
SQL
	eventually($node, 'SELECT sum(count) = 5 FROM daily', 'partitions that pg_partman makes are captured');
}

SKIP:
{
	my ($pgbouncer) = grep { -x } map { "$_/pgbouncer" } split(/:/x, $ENV{PATH}), '/usr/sbin';
	skip 'PgBouncer is not installed', 1 unless $pgbouncer;

	my ($files, $host, $port) = ($node->basedir, $node->host, PostgreSQL::Test::Cluster::get_free_port());
	my $user = sql($node, 'SELECT current_user');
	append_to_file("$files/pgbouncer.ini", "[databases]\npostgres = host=$host port=" . $node->port . " user=$user\n[pgbouncer]\nlisten_port = $port\n"
		  . "unix_socket_dir = $host\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n");
	append_to_file("$files/writes.sql", "$rows(1, 3) i;\nSELECT windowing.refresh('pooled');\n");
	sql($node, q{TRUNCATE e; SELECT windowing.create_stream('pooled', $$SELECT window_start, count(*) FROM e, "Else where".session(ts, '1 day') GROUP BY 1$$)});

	my $pooler = IPC::Run::start([ $pgbouncer, '--quiet', "$files/pgbouncer.ini" ]);
	$node->poll_query_until('postgres', 'SELECT true') until -S "$host/.s.PGSQL.$port";
	command_ok([ 'pgbench', '-n', '-h', $host, '-p', $port, '-c', '6', '-t', '10', '-f', "$files/writes.sql", 'postgres' ], 'six clients share two connections');
	$pooler->kill_kill;
	is(sql($node, 'SELECT count FROM pooled'), '180', 'and each of their rows counts once');
}

done_testing();
