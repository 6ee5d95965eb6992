#!/usr/bin/env perl
#
# Distributed streams: every kind and every call, from the coordinator, and what is refused.
use strict;
use warnings;

use Citus qw(start_cluster start_node move_shard rows_of);
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(sql eventually run_blocks);

my ($node, @workers) = start_cluster();

sub error_of
{
	my ($statement) = @_;
	return ($node->psql('postgres', "SET client_min_messages = error; $statement"))[2];
}

sub create { my ($name, $query, $options) = @_; return "SELECT windowing.create_stream('$name', \$\$$query\$\$" . ($options ? ", $options" : q{}) . ')'; }
sub status { my ($name, $columns) = @_; return sql($node, "SELECT $columns FROM windowing.streams WHERE name = '$name'"); }

sub add_rows
{
	my ($from, $to) = @_;
	return sql($node, "INSERT INTO e SELECT i % 20, timestamptz '2025-01-01' + (i + i / 100 * 40) * interval '10 s', i % 7, i % 3 FROM generate_series($from, $to) i");
}

# All of it is done by a role that is no superuser.
sql($node, 'CREATE ROLE keeper LOGIN; CREATE ROLE viewer LOGIN; GRANT CREATE ON SCHEMA public TO keeper; GRANT CREATE ON DATABASE postgres TO keeper');
sql($node, <<'SQL');
CREATE TABLE e (k int NOT NULL, junk int, ts timestamptz, v int, kind int) PARTITION BY RANGE (ts);
CREATE TABLE e_early PARTITION OF e FOR VALUES FROM (MINVALUE) TO ('2025-01-01 01:00');
CREATE TABLE e_later PARTITION OF e FOR VALUES FROM ('2025-01-01 01:00') TO ('2025-02-01');
CREATE TABLE kinds AS SELECT i AS kind, 'kind ' || i % 2 AS label FROM generate_series(0, 2) i;
SELECT create_distributed_table('e', 'k'), create_reference_table('kinds');
ALTER TABLE e DROP junk;
GRANT ALL ON e, e_early, e_later, kinds TO keeper;
SQL

my %queries = (
	tumbling => q{SELECT k, window_start, count(*) AS n, sum(v) AS x FROM e, tumble(ts, '10 min') GROUP BY 1, 2},
	hopping => q{SELECT k, window_start, count(*) AS n, count(DISTINCT v) AS x FROM e, hop(ts, '30 min', '10 min') GROUP BY 1, 2},
	growing => q{SELECT k, window_end, count(*) AS n, max(v) AS x FROM e, cumulate(ts, '1 hour', '10 min') GROUP BY 1, 2},
	visits => q{SELECT k, window_start, count(*) AS n, sum(v) AS x FROM e, session(ts, '5 min') GROUP BY 1, 2},
	slides => q{SELECT k, window_start, count(*) AS n, sum(v) AS x FROM e, sliding(ts, '5 min') GROUP BY 1, 2},
	labelled => q{SELECT k, window_start, count(*) AS n, label AS x FROM e JOIN kinds USING (kind), tumble(ts, '10 min') GROUP BY 1, 2, 4});
my $hours = q{SELECT k, w.window_start, sum(n) AS n, sum(x) AS x FROM tumbling, tumble(tumbling.window_start, '1 hour') w GROUP BY 1, 2};

sub all_are_exact
{
	my ($when) = @_;
	my %wanted = (%queries, hours => $queries{tumbling} =~ s/10\ min/1 hour/rx);

	foreach my $name (sort keys %wanted)
	{
		sql($node, "SET ROLE keeper; SELECT windowing.refresh('$name')");
		is(rows_of($node, "SELECT k, ${\ ($name eq 'growing' ? 'window_end' : 'window_start')}, n, x FROM $name"), rows_of($node, $wanted{$name}), "$name is exact $when");
	}
	return;
}

add_rows(1, 300);
sql($node, 'SET ROLE keeper;' . create($_, $queries{$_}, q{grace => '2 hours', changes => 'retracting'})) for sort keys %queries;
sql($node, 'SET ROLE keeper;' . create('hours', $hours));
all_are_exact('after its first load');
add_rows(301, 500);
sql($node, 'UPDATE e SET v = v + 1 WHERE v = 3; DELETE FROM e WHERE v = 5');
eventually($node, 'SELECT sum(n) = ' . sql($node, 'SELECT count(*) FROM e') . ' FROM hours', 'the workers keep a chain current');
all_are_exact('after updates and deletes');

# A shard takes its queue along, and goes by its tables' new names.
sql($node, q{SELECT windowing.pause('visits'); ALTER TABLE e RENAME v TO amount; ALTER TABLE kinds RENAME TO sorts});
s/\bv\b/amount/gx, s/kinds/sorts/x for values %queries;    ## no critic (ProhibitCommaSeparatedStatements)
add_rows(501, 600);
move_shard($node, 'e', $_, $_ % 2 ? 'block_writes' : 'force_logical') for 0 .. 5;
is(status('visits', 'state, pending_rows'), 'paused|100', 'a paused stream keeps its rows through moves');
sql($node, q{SELECT windowing.resume('visits')});
add_rows(601, 700);
all_are_exact('after its shards have moved');
is(sql($node, 'SELECT sum(rows_late), count(*) FILTER (WHERE state = $$running$$) FROM windowing.streams'), '0|7', 'and all are running, with no late row');
is(sql($node, 'SELECT sum(weight * n) FROM tumbling_changes'), sql($node, 'SELECT count(*) FROM e'), 'the feed adds up');
is(sql($node, 'SELECT count(*), bool_and(n = last) FROM (SELECT count(*) AS n, max(emission_id) AS last FROM tumbling_changes GROUP BY shard) s'), '6|t', 'and is numbered within each shard');

sql($node, q{CREATE TABLE e_new PARTITION OF e FOR VALUES FROM ('2025-02-01') TO (MAXVALUE); INSERT INTO e VALUES (1, '2025-02-01', 1, 1)});
all_are_exact('with a new partition');

# Each shard has its own clock.  Key 1 has moved that of its shard.
my $other = sql($node, q{SELECT min(k) FROM generate_series(2, 19) k WHERE get_shard_id_for_distribution_column('e', k) <> get_shard_id_for_distribution_column('e', 1)});
sql($node, "INSERT INTO e VALUES (1, '2025-01-01 02:00', 100, 1), ($other, '2025-01-01 02:00', 100, 1); SELECT windowing.refresh('tumbling')");
is(sql($node, q{SELECT data->>'k', late_id, shard = get_shard_id_for_distribution_column('e', 1) FROM tumbling_late}), '1|1|t', 'a row is late by its own shard');
is(sql($node, q{SET TimeZone = 'Asia/Tokyo'; SELECT window_start, key, expected->>'x' > '100' FROM windowing.verify('tumbling')}), '2025-01-01 11:00:00+09|{"k": 1}|t', 'verify finds its window');
sql($node, q{SELECT windowing.repair(name, '2025-01-01 00:00', key => '{"k": 1}') FROM unnest('{tumbling,hopping,growing,visits,slides,labelled}'::regclass[]) name; SELECT windowing.repair('hours', '-infinity')});
all_are_exact('after a repair');
like(error_of(q{\set VERBOSITY verbose} . "\nSELECT windowing.repair('tumbling', NULL)"), qr/22004:\ from_ts\ is\ required.*HINT/sx, 'an error on a node keeps its code and hint');

sql($node, q{SELECT windowing.advance('hours', '2025-03-01')});
is(sql($node, 'SELECT bool_and(is_final) FROM hours') . status('tumbling', 'clock'), 't2025-03-01 00:00:00+00', 'advance moves every shard');
sql($node, q{DELETE FROM e WHERE k = 2; SELECT windowing.erase('tumbling', '{"k": 2}')});
is(sql($node, "SELECT count(*) FROM $_ WHERE k = 2"), '0', "erase reaches $_") for qw(tumbling tumbling_changes hours);
sql($node, "SELECT windowing.drop_stream('$_')") for qw(hours hopping growing slides labelled);
sql($node, 'DROP TABLE visits');

foreach my $reset (q{SELECT windowing.reset('tumbling')}, 'TRUNCATE tumbling')
{
	sql($node, "SELECT windowing.advance('tumbling', '2025-03-01'); $reset; SELECT windowing.refresh('tumbling')");
	is(rows_of($node, 'SELECT k, window_start, n, x FROM tumbling'), rows_of($node, $queries{tumbling}), "it loads again after $reset");
	is(sql($node, 'SELECT bool_and(is_final) FROM tumbling'), 'f', 'with a new clock');
}

# Options change in the caller's transaction.
sql($node, q{BEGIN; SELECT windowing.alter_stream('tumbling', emit => 'final'); ROLLBACK; SELECT windowing.refresh('tumbling')});
is(sql($node, 'SELECT bool_and(is_final) FROM tumbling'), 'f', 'alter_stream can be rolled back');
sql($node, q{SELECT windowing.alter_stream('tumbling', emit => 'final'); SELECT windowing.refresh('tumbling')});
is(sql($node, 'SELECT bool_and(is_final) FROM tumbling'), 't', 'and reaches the shards');
sql($node, create('tumbling', $queries{tumbling}, q{or_replace => true, paused => true}));
is(status('tumbling', 'emit, state'), 'continuous|paused', 'so does or_replace');
like(sql($node, "SELECT windowing.explain(\$\$$queries{tumbling}\$\$)"), qr/Source/x, 'explain works');

# A new query goes by way of a plain table, which keeps the history.
my $wider = $queries{tumbling} =~ s/\ FROM/, min(amount) AS least FROM/rx;
sql($node, q{SELECT windowing.refresh('tumbling'); CALL citus_cleanup_orphaned_resources()});
my $history = rows_of($node, 'SELECT k, window_start, n, x FROM tumbling');
like(error_of("SELECT windowing.alter_stream('tumbling', query => \$\$$wider\$\$)"), qr/keep_table/x, 'a new query is refused, with the way round');
sql($node, q{SET ROLE keeper; SELECT windowing.drop_stream('tumbling', keep_table => true); RESET ROLE; DROP TABLE e_early; ALTER TABLE tumbling ADD least int});
is(sql($_, q{SET citus.show_shards_for_app_name_prefixes = '*'; SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'windowing%'}), '0', 'no trigger is left on ' . $_->name) for $node, @workers;
sql($node, create('tumbling', $wider, 'use_existing => true') . q{; SELECT windowing.alter_stream('tumbling', changes => 'accumulating'); SELECT windowing.refresh('tumbling')});
is(rows_of($node, 'SELECT k, window_start, n, x FROM tumbling'), $history, 'use_existing keeps the windows whose rows have gone');
sql($node, q{INSERT INTO e VALUES (3, '2025-02-02', 9, 1)});
eventually($node, 'SELECT count(*) = 1 FROM tumbling_changes WHERE "least" = 9 AND shard IS NOT NULL', 'and a feed can be added');

# Any shard's trouble is the stream's.
sql($node, q{ALTER TABLE tumbling ADD CONSTRAINT small CHECK (x < 5000); GRANT SELECT ON tumbling TO viewer; INSERT INTO e VALUES (3, '2025-02-02', 9000, 1)});
eventually($node, q{SELECT state = 'failing' AND last_error ~ '^tumbling_\d+: .*small' FROM windowing.streams}, 'a stream fails if one shard does');
is(sql($node, 'SET ROLE viewer; SELECT state, last_error IS NULL FROM windowing.streams'), 'failing|t', 'a reader is not told why');
like(error_of(q{SET ROLE viewer; SELECT windowing.refresh('tumbling')}), qr/must\ be\ owner/x, 'and cannot drive it');
sql($node, 'ALTER TABLE tumbling DROP CONSTRAINT small');
eventually($node, q{SELECT state = 'running' FROM windowing.streams}, 'it recovers');
$workers[0]->stop;
like(status('tumbling', 'state, last_error'), qr/^failing[|]not\ all\ the\ shards/x, 'it also fails while a node is down');
$workers[0]->start;

sql($node, 'ALTER TABLE tumbling OWNER TO CURRENT_USER');
move_shard($node, 'e', 0, 'block_writes');
sql($node, q{SELECT windowing.refresh('tumbling')});
is(status('tumbling', 'state'), 'running', 'it can be given away, and then moved');

sql($node, q{CREATE TABLE local_events (k int, ts timestamptz); CREATE TABLE twin (LIKE e); SELECT create_distributed_table('twin', 'k'); CREATE VIEW some_e AS TABLE e});
my $shard = sql($node, q{SELECT format('%s, ARRAY[%L], ARRAY[%s, %3$s]', shardid, shardminvalue::int + 5, nodeid)
    FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node USING (groupid) WHERE logicalrelid = 'e'::regclass LIMIT 1});
my @refusals = (
	create('s', q{SELECT window_start FROM e, tumble(ts, '1 h') GROUP BY 1}) => 'distribution column',
	create('s', q{SELECT k, window_start FROM e, tumble(ts, '1 h') GROUP BY 2, ROLLUP (k)}) => 'distribution column',
	create('s', q{SELECT k, window_start, rank() OVER (PARTITION BY window_start ORDER BY count(*)) FROM e, tumble(ts, '1 h') GROUP BY 1, 2}) => 'more than one GROUP BY',
	create('s', q{SELECT k, window_start FROM e JOIN twin USING (k), tumble(e.ts, '1 h') GROUP BY 1, 2}) => 'only reference tables',
	create('s', q{SELECT k, window_start FROM some_e, tumble(ts, '1 h') GROUP BY 1, 2}) => 'only reference tables',
	create('s', q{SELECT k, window_start, latest(e, ts) FROM e, tumble(ts, '1 h') GROUP BY 1, 2}) => 'whole row',
	create('s', q{SELECT k, window_start FROM local_events JOIN sorts ON kind = k, tumble(ts, '1 h') GROUP BY 1, 2}) => 'not distributed by hash',
	'SELECT windowing.refresh((' . create('s', $queries{tumbling}) . '))' => 'Commit first',
	q{BEGIN; SELECT n FROM tumbling WHERE k = 1 FOR UPDATE; SELECT windowing.refresh('tumbling')} => 'Commit first',
	q{BEGIN; TRUNCATE e_later; SELECT windowing.refresh('tumbling')} => 'Commit first',
	'ALTER TABLE tumbling RENAME TO renamed' => 'cannot change its name',
	'SET citus.enable_unsafe_triggers = on; ALTER TABLE e ENABLE ALWAYS TRIGGER windowing_tumbling_rows' => 'cannot fire always',
	'DROP TABLE e CASCADE' => 'Drop the stream first',
	q{SELECT undistribute_table('e')} => 'Drop the stream first',
	q{SELECT undistribute_table('tumbling')} => 'Drop the stream first',
	q{SELECT undistribute_table('tumbling_late')} => 'Drop the stream first',
	q{SELECT alter_distributed_table('e', shard_count => 2, cascade_to_colocated => false)} => 'Drop the stream first',
	"SELECT citus_split_shard_by_split_points($shard, 'block_writes')" => 'partition column value cannot be NULL');
while (my ($statement, $words) = splice @refusals, 0, 2)
{
	like(error_of($statement), qr/ERROR.*\Q$words\E/sx, "refused: $statement");
}
like(sql($workers[0], q{SELECT windowing.call_shards('tumbling', 'CREATE TEMP TABLE t AS SELECT 1', 'UTC', 0)}), qr/could\ not\ run/x, 'a node runs nothing but a SELECT');
is(error_of('SET quote_all_identifiers = on; ALTER TABLE twin RENAME TO sibling'), q{}, 'other tables can be renamed');
sql($node, q{INSERT INTO e SELECT i, '2025-02-03', 1, 1 FROM generate_series(0, 19) i});
eventually($node, q{SELECT count(*) = 20 FROM tumbling WHERE window_start = '2025-02-03'}, 'none of that has stopped the stream');

sql($node, q{SELECT update_distributed_table_colocation('tumbling_late', colocate_with => 'none')});
like(status('tumbling', 'state, last_error'), qr/^failing.*not\ distributed\ along/x, 'a stream whose tables may drift apart says so');
sql($node, 'DROP TABLE tumbling; CALL citus_cleanup_orphaned_resources()');
is(sql($_, q{SET citus.show_shards_for_app_name_prefixes = '*'; SELECT count(*) FROM pg_class WHERE relname LIKE 'tumbling%'}), '0', 'nothing is left on ' . $_->name) for $node, @workers;

# A local stream cannot be handed to Citus behind our back.
foreach my $call (q{create_distributed_table('s', 'k')}, q{create_distributed_table('local_events', 'k')}, q{citus_add_local_table_to_metadata('local_events')})
{
	sql($node, 'DROP TABLE IF EXISTS s, local_events; CREATE TABLE local_events (k int, ts timestamptz);' . create('s', q{SELECT k, window_start FROM local_events, tumble(ts, '1 h') GROUP BY 1, 2}));
	my $error = error_of("SET citus.enable_unsafe_triggers = on; SELECT $call");

	note $error;
	ok($error =~ /ERROR/x || status('s', 'state') eq 'failing', "$call is refused, or makes the stream fail");
}

sql($node, 'CREATE TABLE visitors (k int, ts timestamptz); CREATE TABLE people (k int);'
	  . create('joined', q{SELECT k, window_start FROM visitors JOIN people USING (k), tumble(ts, '1 h') GROUP BY 1, 2}, q{lookups => '{people}'}));
like(error_of(q{SELECT create_reference_table('people'); INSERT INTO visitors VALUES (1, now()); SELECT windowing.refresh('joined')}), qr/given\ to\ Citus/x, 'nor can its lookup');

# The manual's page, in a schema of its own.
sql($node, 'CREATE SCHEMA manual; ALTER DATABASE postgres SET search_path = manual, public');
run_blocks($node, 'postgres', 'docs/scaling.md', slurp_file('docs/scaling.md') =~ s/^\#\#\ Without\ Citus.*//msrx);

# A dump of the coordinator has every table as a local one.  The manual says how to go on.
my $sales = rows_of($node, 'TABLE sales_5m');
my $restored = start_node('restored');
sql($restored, 'CREATE ROLE keeper; CREATE EXTENSION windowing; SELECT citus_set_coordinator_host($$127.0.0.1$$, ' . $restored->port . ')');
sql($restored, (run_command([ qw(pg_dump --schema=manual), $node->connstr('postgres') ]))[0]);
sql($restored, 'UPDATE pg_dist_node SET shouldhaveshards = true; ALTER DATABASE postgres SET search_path = manual, public');
like(sql($restored, q{SELECT state, last_error FROM windowing.streams WHERE name = 'sales_5m'}), qr/^failing.*cannot\ go\ on/x, 'a restored stream says that it is not distributed');
sql($restored, <<'SQL');
SELECT query FROM windowing.streams WHERE name = 'sales_5m' \gset
SELECT windowing.drop_stream('sales_5m', keep_table => true);
SELECT create_distributed_table('orders', 'shop');
SELECT windowing.create_stream('sales_5m', :'query', use_existing => true);
SELECT windowing.refresh('sales_5m');
SQL
is(rows_of($restored, 'TABLE sales_5m'), $sales, 'and can be distributed again, here on a coordinator that has all the shards');
sql($restored, q{INSERT INTO orders VALUES ('west', '2025-03-02', 1); SELECT windowing.alter_stream('sales_5m', emit => 'continuous')});
eventually($restored, q{SELECT count(*) = 1 FROM sales_5m WHERE shop = 'west'}, 'where it goes on');

done_testing();
