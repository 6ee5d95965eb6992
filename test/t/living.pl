#!/usr/bin/env perl
#
# Changing, erasing and resetting streams beside writers, and through a crash in the middle of each call.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use Windowing qw(start_server sql eventually differences start_load stop_load has_extension slow_down);

my $rounds = $ENV{SOAK} ? 60 : 6;
my $node = start_server('main', "max_prepared_transactions = 2\nwindowing.load_batch_rows = 2000\nwindowing.max_workers = 3");

# Each query has a place for one more column.
my %queries = (
	sums => q{SELECT k, window_start, count(*) AS n, sum(v) AS total %s FROM e, tumble(ts, '2 s') GROUP BY 1, 2},
	visits => q{SELECT k, window_start, count(*) AS n, sum(DISTINCT v) AS total %s FROM e, session(ts, '100 ms') GROUP BY 1, 2},
	ranks => q{SELECT k, window_start, count(*) AS n, rank() OVER (PARTITION BY window_start ORDER BY sum(v)) AS total %s
	           FROM e, tumble(ts, '2 s') GROUP BY 1, 2});
my @extras = (q{}, ', max(w) AS extra', ', count(DISTINCT id) AS extra');

sub query_of { my ($name, $extra) = @_; return '$$' . sprintf($queries{$name}, $extra // q{}) . '$$'; }

sub is_exact
{
	my ($name, $when) = @_;
	my $query = sprintf $queries{$name}, q{};

	sql($node, "SELECT windowing.refresh('$name')");
	return is(sql($node, 'SELECT ' . differences("SELECT k, window_start, n, total FROM $name", $query)), '0', "$name is exact $when");
}

sql($node, 'CREATE TABLE e (id bigserial PRIMARY KEY, k int, ts timestamptz, v int, w int); CREATE INDEX ON e (ts)');
sql($node, "SELECT windowing.create_stream('$_', " . query_of($_) . q{, grace => '1 day', changes => 'retracting')}) for sort keys %queries;
sql($node, q{SELECT windowing.create_stream('totals', $$SELECT k, w.window_start, sum(n) AS n FROM sums, tumble(sums.window_start, '1 min') w GROUP BY 1, 2$$)});
slow_down($node, 'totals', 0.1);

# Writers read a stream before they write, or refresh it afterwards, so that any order of locks could deadlock.
my $writes = <<'SQL';
\set k random(1, 10)
\set habit random(1, 20)
BEGIN;
\if :habit = 1
SELECT count(*) FROM sums, ranks_changes WHERE false;
\endif
INSERT INTO e (k, ts, v, w) SELECT :k, clock_timestamp() - random() * interval '2 s', i, i FROM generate_series(1, 5) i;
UPDATE e SET v = v + 1 WHERE id = lastval() - 1;
\if :habit = 2
SELECT windowing.refresh('visits');
\endif
COMMIT;
SQL

# Key 99 is one that the writers do not use.  It is deleted from the source, and then erased.
my %calls = (
	'replacing the query' => sub { my ($name, $round) = @_; "SELECT windowing.alter_stream('$name', query => " . query_of($name, $extras[ $round % @extras ]) . ')' },
	'changing clock_by' => sub { my ($name, $round) = @_; "SELECT windowing.alter_stream('$name', clock_by => " . (q{'k'}, q{'w'}, 'NULL')[ $round % 3 ] . ')' },
	'erase' => sub {
		my ($name) = @_;
		sql($node, q{INSERT INTO e (k, ts, v) VALUES (99, now(), 1)});
		sql($node, 'DELETE FROM e WHERE k = 99');
		return qq{SELECT windowing.erase('$name', '{"k": 99}')};
	},
	'reset' => sub { my ($name, $round) = @_; $round % 2 ? "SELECT windowing.reset('$name')" : "TRUNCATE $name" });

foreach my $call (sort keys %calls)
{
	my $load = start_load($node, $writes, '--client=3', '--rate=150', '--verbose-errors');
	my $before = sql($node, 'SELECT count(*) FROM e');

	foreach my $round (1 .. $rounds)
	{
		sleep 0.1;
		sql($node, $calls{$call}->($_, $round)) for sort keys %queries;
	}
	unlike(stop_load($load), qr/error|abort/ix, "$call fails no write");
	eventually($node, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'}, 'the writers have stopped');
	cmp_ok(sql($node, 'SELECT count(*) FROM e'), '>', $before + 50, 'and did write');
	is_exact($_, "after $call") for sort keys %queries;
	sql($node, q{SELECT windowing.refresh('totals')});
	is(sql($node, 'SELECT (SELECT sum(n) FROM totals) = (SELECT count(*) FROM e), (SELECT sum(weight * n) FROM sums_changes) = (SELECT count(*) FROM e)'),
		't|t', 'and so are the chain and the feed');
}

sub schema_of
{
	my ($database, @options) = @_;
	my ($dump) = run_command([ 'pg_dump', @options, '--dbname=' . $node->connstr($database) ]);

	return $dump =~ s/^\\(un)?restrict\ .*$//gmrx;
}

# Each call is made to wait once it has done some of its work, and the server is killed there.
sql($node, <<'SQL');
SELECT windowing.pause(stream) FROM windowing.streams;
CREATE TABLE gate ();
CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM FROM public.gate; RETURN NULL; END $$;
CREATE FUNCTION wait_in_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM FROM public.gate; END $$;
CREATE FUNCTION wait_in_query() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN PERFORM FROM public.gate; RETURN 1; END $$;
CREATE TRIGGER wait AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON sums_changes EXECUTE FUNCTION wait_at_gate();
CREATE TABLE imported AS SELECT 1 AS k, timestamptz '2020-01-01' AS window_start, 5::bigint AS n, 6::bigint AS total;
CREATE EVENT TRIGGER wait ON ddl_command_end WHEN TAG IN ('ALTER TABLE', 'CREATE TRIGGER') EXECUTE FUNCTION wait_in_ddl();
SQL
my @crashes = (
	[ 'alter_stream(query)', "SELECT windowing.alter_stream('sums', query => " . query_of('sums', ', min(w) AS low') . ')' ],
	[ 'or_replace', "SELECT windowing.create_stream('ranks', " . query_of('ranks', ', min(w) AS low') . q{, grace => '1 day', paused => true, or_replace => true)} ],
	[ 'use_existing', "SELECT windowing.create_stream('imported', " . query_of('sums') . ', use_existing => true, paused => true)' ],
	[ 'keep_table', q{SELECT windowing.drop_stream('imported', keep_table => true)}, 'imported_late' ],
	[ 'clock_by', q{SELECT windowing.alter_stream('sums', clock_by => 'k'); INSERT INTO e (k, ts, v) VALUES (1, now(), 1); SELECT windowing.refresh('sums')} ],
	[ 'erase', q{SELECT windowing.erase('sums', '{"k": 1}')} ],
	[ 'repair(key)', q{SELECT windowing.repair('sums', '-infinity', key => '{"k": 1}')} ],
	[ 'reset', q{SELECT windowing.reset('sums')} ],
	[ 'explain', 'SELECT windowing.explain(' . query_of('ranks') =~ s/'2\ s'/wait_in_query() * interval '2 s'/rx . ')' ]);

foreach my $crash (@crashes)
{
	my ($name, $statement, $locked) = @{$crash};
	my $before = schema_of('postgres');

	sql($node, 'BEGIN; LOCK ' . ($locked // 'gate') . q{; PREPARE TRANSACTION 'gate'});
	my $psql = IPC::Run::start([ 'psql', '-XAtq', '-c', $statement, $node->connstr('postgres') ], '<', \undef, '>&', \my $output);
	eventually($node, q{SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'relation' AND backend_type = 'client backend'}, "$name is under way");
	$node->stop('immediate');
	$psql->finish;
	$node->start;
	sql($node, q{ROLLBACK PREPARED 'gate'});
	ok(schema_of('postgres') =~ s/^SELECT\ pg_catalog.setval.*$//gmrx eq $before =~ s/^SELECT\ pg_catalog.setval.*$//gmrx, 'a crash leaves every table and row as it was');
	sql($node, $statement);
}
is_exact($_, 'after all the crashes') for sort keys %queries;

# The same migration in two databases, of which one has run for a while under another name.
my $migration = <<'SQL';
CREATE EXTENSION windowing;
CREATE TABLE e (k int, ts timestamptz, v int) PARTITION BY RANGE (ts);
CREATE TABLE e_all PARTITION OF e DEFAULT;
SELECT windowing.create_stream('NAME', $$SELECT k, window_start, count(*) FROM e, session(ts, '1 min') GROUP BY 1, 2$$,
    emit => 'on_time', early => $$waited > '1 s'$$, clock_by => 'k', changes => 'accumulating');
SELECT windowing.create_stream('ranks', $$SELECT w.window_start, rank() OVER (PARTITION BY w.window_start ORDER BY sum(count))
    FROM NAME s, tumble(s.window_start, '1 day') w GROUP BY k, 1$$);
SQL
sql($node, "CREATE DATABASE $_") for qw(fresh used);
sql($node, $migration =~ s/NAME/visits/grx, 'fresh');
sql($node, $migration =~ s/NAME/first_try/grx . q{INSERT INTO e VALUES (1, now(), 1); SELECT windowing.refresh('ranks'); ALTER TABLE first_try RENAME TO visits}, 'used');
is(schema_of('used', '--schema-only'), schema_of('fresh', '--schema-only'), 'two databases give the same schema dump');

SKIP:
{
	skip 'pg_partman is not installed', 3 unless has_extension($node, 'pg_partman');
	sql($node, 'CREATE DATABASE rollup');
	my $output = sql($node, "CREATE EXTENSION windowing;\n" . slurp_file('examples/rollup.sql'), 'rollup');

	is(join("\n", grep { /[|]/x } split /\n/x, $output), "3|24|24|240|24000|\n2|24|24|240|24000|\n1|3|2|7|1300|700", 'the example of a rollup');
	is(sql($node, q{SELECT state, count(v) FROM windowing.streams LEFT JOIN windowing.verify(stream) v ON v.stored->>'largest' IS NOT NULL GROUP BY 1}, 'rollup'),
		'running|0', 'which goes on');
	is(sql($node, slurp_file('test/include/rereads.sql') . <<'SQL', 'rollup'), "never|f\nif a window's extreme goes|t", 'and reads again what explain() says');
SELECT * FROM try_change('traffic', 'an insert', $$INSERT INTO requests SELECT site, at, 800 FROM requests WHERE bytes = 700$$);
SELECT * FROM try_change('traffic', 'an update or a delete', $$DELETE FROM requests WHERE bytes = 800$$);
SQL
}

done_testing();
