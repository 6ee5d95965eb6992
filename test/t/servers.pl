#!/usr/bin/env perl
#
# Streams on several servers without Citus: the manual's recipe, and all that a shard's move rests on.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql differences has_extension run_blocks);

my ($east, $west, $reader) = map { start_server($_, 'max_prepared_transactions = 2') } qw(east west reader);

SKIP:
{
	skip 'postgres_fdw is not installed', 1 unless has_extension($reader, 'postgres_fdw');
	my ($on_each, $on_reader) = slurp_file('docs/scaling.md') =~ /^\#\#\ Without\ Citus(.*?)(^Then,\ on\ the\ server\ that.*)/msx;

	foreach my $server ($east, $west)
	{
		my ($name, $host, $port) = ($server->name, $server->host, $server->port);

		run_blocks($server, 'postgres', 'docs/scaling.md', $on_each);
		sql($server, "INSERT INTO orders VALUES ('$name', '2025-03-01 12:01Z', 10); SELECT windowing.refresh('sales_5m')");
		$on_reader =~ s/host\ '$name[.]example[.]com',\ dbname\ 'shop'/host '$host', port '$port', dbname 'postgres'/x;
	}
	unlike($on_reader, qr/example[.]com/x, 'the recipe points at our own servers') or BAIL_OUT('the recipe has changed');
	run_blocks($reader, 'postgres', 'docs/scaling.md', $on_reader);

	# A foreign table can become a partition of a source.  What is written through it is captured.
	sql($east, 'CREATE TABLE old_visits (ts timestamptz)');
	is( sql($reader, <<~'SQL'), '1', 'a delete from a foreign partition reaches the stream');
		CREATE TABLE visits (ts timestamptz) PARTITION BY RANGE (ts);
		SELECT windowing.create_stream('hourly', $$SELECT window_start, count(*) FROM visits, tumble(ts, '1 hour') GROUP BY 1$$) \gset
		CREATE FOREIGN TABLE old_visits PARTITION OF visits DEFAULT SERVER east;
		INSERT INTO visits VALUES ('2025-03-01 12:01Z'), ('2025-03-01 12:02Z');
		DELETE FROM visits WHERE ts = '2025-03-01 12:02Z';
		SELECT windowing.refresh('hourly') \gset
		SELECT count FROM hourly;
		SQL
}

# A move copies each table's rows as text, into tables that are made afresh.  Nothing can be recomputed on processing time.
my %queries = (
	sums => q{SELECT k, window_start, count(*) AS n, count(DISTINCT v) AS x FROM e, hop(ts, '1 hour', '10 min') GROUP BY 1, 2},
	visits => q{SELECT k, window_start, count(*) AS n, sum(v) AS x FROM e, session(ts, '1 min') GROUP BY 1, 2},
	arrivals => q{SELECT k, window_start, count(*) AS n, sum(v) AS x FROM e, tumble(now(), '1000 years') GROUP BY 1, 2});
my $schema = 'SET client_min_messages = error; DROP SCHEMA IF EXISTS shard CASCADE; CREATE SCHEMA shard; SET search_path = shard, public; CREATE TABLE e (k int, ts timestamptz, v int);'
  . join q{}, map { "SELECT windowing.create_stream('$_', \$\$$queries{$_}\$\$, changes => 'retracting', paused => true" . ($_ eq 'arrivals' ? ');' : ", grace => '20 min');") } sort keys %queries;
my ($from, $to) = ($east, $west);

sql($from, $schema);
foreach my $round (0 .. 3)
{
	my $rows = "INSERT INTO shard.e SELECT i % 7, timestamptz '2025-01-01' + ($round * 100 + i) * interval '11 s', i % 5 FROM generate_series(1, 100) i";

	sql($from, "$rows; SELECT windowing.refresh(stream) FROM windowing.streams WHERE name LIKE 'shard.%' AND $round % 2 = 0; BEGIN; $rows; PREPARE TRANSACTION 'both'; COMMIT PREPARED 'both'");
	sql($to, $schema);
	foreach my $table (split /\n/x, sql($from, q{SELECT oid::regclass FROM pg_class WHERE relnamespace = 'shard'::regnamespace AND relkind = 'r'}))
	{
		my $copied = sql($from, "COPY $table TO STDOUT");

		sql($to, "ALTER TABLE $table DISABLE TRIGGER USER; DELETE FROM $table; COPY $table FROM STDIN;\n" . ($copied eq q{} ? q{} : "$copied\n") . "\\.\nALTER TABLE $table ENABLE TRIGGER USER");
	}
	($from, $to) = ($to, $from);
}
foreach my $name (sort keys %queries)
{
	sql($from, "SELECT windowing.refresh('shard.$name')");
	is(sql($from, 'SET search_path = shard, public; SELECT ' . differences("SELECT k, window_start, n, x FROM $name", $queries{$name})), '0', "$name is exact after being carried to and fro");
	is(sql($from, "SELECT sum(weight * n) = (SELECT sum(n) FROM shard.$name), count(*) = max(emission_id), (SELECT count(*) FROM shard.${name}_late) FROM shard.${name}_changes"),
		't|t|0', 'with a feed that goes on, and no late row');
}

# A dump of a coordinator has such a column.
sql($from, 'ALTER TABLE shard.sums_windowing_progress ADD windowing_definition text');
like(sql($from, q{SELECT last_error FROM windowing.streams WHERE name = 'shard.sums'}), qr/not\ distributed\ along/x, 'a stream that was distributed does not run as a local one');

done_testing();
