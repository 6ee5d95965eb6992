#!/usr/bin/env perl
#
# The first load in batches, while writers change rows on both sides of it.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql eventually differences start_load stop_load);

my $node = start_server('main', "windowing.load_batch_rows = 2000\nwork_mem = 256kB");
my %windows = (
	tumbling => q{tumble(ts, '1 minute')},
	zoned => q{tumble(ts, '1 day', 'Etc/GMT+' || k)},
	hopping => q{hop(ts, '1 hour', '7 minutes')},
	growing => q{cumulate(ts, '1 day', '3 hours')},
	sessions => q{session(ts, '90 seconds')},
	aligned => q{sliding(ts, '40 seconds')});

sub query_of
{
	my ($name) = @_;
	my $distinct = $name eq 'tumbling' ? 'DISTINCT' : q{};
	return "SELECT k, window_start, window_end, count(*) AS n, sum($distinct v) AS total FROM e, $windows{$name} GROUP BY 1, 2, 3";
}

sql($node, <<'SQL');
CREATE TABLE e (id serial PRIMARY KEY, k int, ts timestamptz, v int);
INSERT INTO e (k, ts, v) SELECT i % 5, timestamptz '2025-01-01' + random() * interval '3 days', i % 100 FROM generate_series(1, 40000) i;
INSERT INTO e (k, ts) VALUES (1, NULL), (1, '-infinity'), (1, 'infinity');
CREATE INDEX ON e (ts);
ANALYZE e;
CREATE TABLE ticks (ts timestamptz);
SELECT windowing.create_stream('bystander', $$SELECT window_start, count(*) FROM ticks, tumble(ts, '1000 years') GROUP BY 1$$);

-- Holds a load part way through, for as long as the table "gate" has a row.
CREATE TABLE gate AS SELECT;
CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.window_start > '2025-01-02 12:00' AND EXISTS (TABLE public.gate) THEN
        RAISE lock_not_available;
    END IF;
    RETURN NEW;
END $$;
SQL
sql($node, "BEGIN; SELECT windowing.create_stream('$_', \$\$" . query_of($_) . "\$\$, grace => '1 hour', changes => 'accumulating');"
	  . "CREATE TRIGGER gate BEFORE INSERT ON $_ FOR EACH ROW EXECUTE FUNCTION wait_at_gate(); COMMIT") for sort keys %windows;

eventually($node, q{SELECT bool_and(state = 'loading' AND load_progress BETWEEN 0.2 AND 0.9 AND rows_in > 8000) FROM windowing.streams WHERE source = 'e'::regclass AND name <> 'zoned'},
	'loads show their progress');
sql($node, 'INSERT INTO ticks VALUES (now())');
eventually($node, 'SELECT count = 1 FROM bystander', 'other streams stay fresh');

sql($node, q{SELECT windowing.pause('zoned'); SELECT windowing.alter_stream('zoned', on_late => 'repair', late_deletes => true)});
my $load = start_load($node, <<'SQL', '--rate=300');
\set id random(1, 40000)
INSERT INTO e (k, ts, v) VALUES (:id % 5, timestamptz '2025-01-01' + random() * interval '3 days', 1);
UPDATE e SET ts = ts - interval '5 minutes' WHERE id = :id;
DELETE FROM e WHERE id = :id + 1 AND id <= 40000;
SQL
eventually($node, 'SELECT max(id) > 40300 FROM e', 'writers carry on');
stop_load($load);
sql($node, q{INSERT INTO e (k, ts) VALUES (1, '-infinity')});
$node->stop('immediate');
$node->start;

sql($node, q{DELETE FROM gate; SELECT windowing.resume('zoned')});
eventually($node, q{SELECT bool_and(state = 'running' AND pending_rows = 0) FROM windowing.streams}, 'loads resume after a crash');
foreach my $name (sort keys %windows)
{
	is(sql($node, 'SELECT ' . differences("SELECT k, window_start, window_end, n, total FROM $name", query_of($name))), '0', "$name is exact");
	is(sql($node, "SELECT string_agg(reason, ' ') FROM ${name}_late"), 'no_time no_time no_time no_time', "$name has no late row, and each bad one once");
	next if $name eq 'zoned';
	is(sql($node, 'SELECT ' . differences("SELECT k, window_start, window_end FROM $name WHERE NOT is_final", "SELECT k, window_start, window_end FROM ${name}_changes")),
		'0', "$name feeds just its open windows");
}

done_testing();
