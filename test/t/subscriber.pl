#!/usr/bin/env perl
#
# A stream on a table that logical replication fills, and a stream's table published in turn.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql eventually differences);

my $publisher = start_server('publisher', q{}, allows_streaming => 'logical');
my $subscriber = start_server('subscriber', q{}, allows_streaming => 'logical');
my $table = 'CREATE TABLE e (id int PRIMARY KEY, k int, ts timestamptz, v int)';
my $query = q{SELECT k, window_start, count(*) AS n, max(v) AS high FROM e, tumble(ts, '1 minute') GROUP BY 1, 2};
my $rows = q{INSERT INTO e SELECT i, nullif(i % 4, 0), timestamptz '2025-01-01' + i * interval '1 s', i FROM generate_series};

sql($publisher, "$table; $rows(1, 5000) i; CREATE PUBLICATION events FOR TABLE e");
sql($subscriber, "$table; SELECT windowing.refresh(windowing.create_stream('s', \$\$$query\$\$, grace => '1 day')); CREATE PUBLICATION results FOR TABLE s");
sql($publisher, 'CREATE TABLE s (k int, window_start timestamptz, n bigint, high int, is_final boolean)');
sql($subscriber, q{CREATE SUBSCRIPTION events CONNECTION '} . $publisher->connstr('postgres') =~ s/'/''/grx . q{' PUBLICATION events});
sql($publisher, q{CREATE SUBSCRIPTION results CONNECTION '} . $subscriber->connstr('postgres') =~ s/'/''/grx . q{' PUBLICATION results});

my %changes = (
	'1 the initial copy' => 'SELECT',
	'2 inserts' => "$rows(5001, 6000) i",
	'3 updates and deletes' => 'UPDATE e SET v = -v, k = NULL WHERE id % 7 = 0; DELETE FROM e WHERE id % 60 > 50',
	'4 TRUNCATE' => "TRUNCATE e; $rows(7000, 7100) i");
foreach my $name (sort keys %changes)
{
	sql($publisher, $changes{$name});

	# The publisher has the source, and by the round trip the result.
	eventually($publisher, 'SELECT ' . differences('SELECT k, window_start, n, high FROM s', $query) . ' = 0', 'exact after ' . substr $name, 2);
}
is(sql($subscriber, q{SELECT rows_late, state FROM windowing.streams}), '0|running', 'with nothing late');

# A subscriber cannot find a row by all its columns if one of them has no equality.
sql($subscriber, <<'SQL');
SELECT windowing.create_stream('lists', $$SELECT window_start, json_agg(v ORDER BY v) FROM e, tumble(ts, '1 day') WHERE id < 0 GROUP BY 1$$, paused => true);
ALTER TABLE s ADD per_second numeric GENERATED ALWAYS AS (n / 60.0) STORED;
CREATE PUBLICATION lists FOR TABLE lists;
SQL
sql($publisher, 'CREATE TABLE lists (window_start timestamptz PRIMARY KEY, json_agg json, is_final boolean)');
sql($publisher, q{CREATE SUBSCRIPTION lists CONNECTION '} . $subscriber->connstr('postgres') =~ s/'/''/grx . q{' PUBLICATION lists});
foreach my $values ('[1]', '[1, 2]')
{
	my $v = $values =~ tr/0-9//;

	sql($subscriber, "INSERT INTO e VALUES (-$v, 1, '2025-01-01 01:57Z', $v); SELECT windowing.refresh('lists'), windowing.refresh('s')");
	eventually($publisher, "SELECT json_agg::text = '$values' FROM lists", "a json column is published: $values");
}
my $total = sql($subscriber, 'SELECT count(*) FROM e');
eventually($publisher, "SELECT sum(n) = $total FROM s", 'and a generated column does not stop updates from being published');

# With all tables published, a subscriber that has the same tables follows the bookkeeping too.
foreach my $node ($publisher, $subscriber)
{
	sql($node, 'CREATE DATABASE whole');
	sql($node, "CREATE EXTENSION windowing; $table; SELECT windowing.create_stream('s', \$\$$query\$\$, paused => true)", 'whole');
}
sql($publisher, 'CREATE PUBLICATION whole FOR ALL TABLES', 'whole');
sql($subscriber, q{CREATE SUBSCRIPTION whole CONNECTION '} . $publisher->connstr('whole') =~ s/'/''/grx . q{' PUBLICATION whole WITH (copy_data = false)}, 'whole');
sql($publisher, "$rows($_, $_) i; SELECT windowing.refresh('s')", 'whole') for 1, 5, 9, 9000;
eventually($subscriber, 'SELECT count(*) = 1 AND (SELECT sum(n) FROM s) = 4 FROM s_windowing_state', 'FOR ALL TABLES keeps up', 'whole');
my (undef, undef, $warning) = $publisher->psql('whole', "SELECT windowing.create_stream('more', \$\$$query\$\$)");
like($warning, qr/WARNING:\ \ a\ publication\ FOR\ ALL\ TABLES\ includes/x, 'and a new stream warns of its new tables');

done_testing();
