#!/usr/bin/env perl
#
# Streams go on after every kind of dump and restore, and after a physical copy.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Carried qw(make_streams carry_on);
use Windowing qw(start_server sql eventually);

my $node = start_server('main', q{}, allows_streaming => 1);
my $files = $node->basedir;

sub client { my (@command) = @_; return $node->command_ok(\@command, "@command[0 .. 1] succeeds"); }

make_streams($node);
client('pg_dump', '--format=plain', "--file=$files/plain", 'postgres');
client('pg_dump', '--format=custom', "--file=$files/custom", 'postgres');
client('pg_dump', '--format=directory', '--jobs=2', "--file=$files/directory", 'postgres');
client('pg_dump', '--schema-only', "--file=$files/schema", 'postgres');
sql($node, 'CREATE DATABASE copied TEMPLATE postgres', 'template1');
$node->backup('base');

my $expected = carry_on($node);
like($expected, qr/^a[|]2025-01-01\ 09:00:00\+00[|]1[|]1[|]t$/mx, 'the original has a final window whose rows are gone');
like($expected, qr/^3[|]late[|].*10:39/mx, 'and remembers a final session');

my @psql = ('psql', '--no-psqlrc', '--quiet', '--set=ON_ERROR_STOP=1');
my @restore = ('pg_restore', '--exit-on-error');
my %restores = (
	plain => [ [ @psql, "--file=$files/plain" ] ],
	custom => [ [ @restore, '--single-transaction', "$files/custom" ] ],
	parallel => [ [ @restore, '--jobs=4', "$files/directory" ] ],
	cleaned => [ [ @restore, "$files/custom" ], [ @restore, '--clean', '--if-exists', "$files/custom" ] ],
	in_parts => [ [ @restore, '--schema-only', "$files/custom" ], [ @restore, '--data-only', '--disable-triggers', "$files/custom" ] ],

	# The order that a parallel restore is free to take.
	triggers_first => [ [ @restore, '--section=pre-data', "$files/custom" ], [ @restore, '--section=post-data', "$files/custom" ], [ @restore, '--section=data', "$files/custom" ] ]);

foreach my $name (sort keys %restores)
{
	sql($node, "CREATE DATABASE $name");
	client(@{$_}, "--dbname=$name") for @{ $restores{$name} };
	is(carry_on($node, $name), $expected, "streams go on after a restore: $name");
}
is(carry_on($node, 'copied'), $expected, 'and in a copy of the database');

my $copy = PostgreSQL::Test::Cluster->new('copy');
$copy->init_from_backup($node, 'base');
$copy->start;
is(carry_on($copy), $expected, 'and after pg_basebackup');

sql($node, 'CREATE DATABASE schema_only');
client(@psql, "--file=$files/schema", '--dbname=schema_only');
sql($node, q{INSERT INTO e (k, ts) VALUES ('a', '2025-01-01 09:00Z')}, 'schema_only');
eventually($node, 'SELECT sum = 1 FROM hours', 'the schema alone gives streams that start afresh', 'schema_only');

# On processing time nothing could recompute a window, so its state must come through.
sql($node, <<'SQL');
SELECT windowing.refresh(windowing.create_stream('amounts', $$SELECT window_start, sum(v) FROM e, tumble(now(), '1000 years') GROUP BY 1$$, paused => true));
SELECT windowing.create_stream('counts', $$SELECT window_start, count(m) FROM e, tumble(now(), '1000 years') GROUP BY 1$$, paused => true);
INSERT INTO e (v) VALUES (7);
SELECT windowing.refresh('amounts'), windowing.refresh('counts');
CREATE DATABASE later;
SQL
client('pg_dump', '--format=custom', "--file=$files/custom", 'postgres');
client(@restore, "$files/custom", '--dbname=later');
is(sql($node, q{INSERT INTO e (v) VALUES (9); SELECT windowing.refresh('amounts'); SELECT sum, is_final FROM amounts ORDER BY window_start}, 'later'),
	"\n16|f", 'on processing time, a sum of numeric goes on');
is(sql($node, q{SELECT windowing.refresh('counts'); SELECT count, is_final FROM counts}, 'later'), "\n2|f", 'and so does a count, whatever it counts');

# The stored text of a key is outdated until the next step.
sql($node, <<'SQL');
SELECT windowing.refresh(windowing.create_stream('labels', $$SELECT m, window_start, count(*) FROM e, tumble(ts, '1 day') GROUP BY 1, 2$$, changes => 'retracting', paused => true));
ALTER TYPE mood RENAME VALUE 'low' TO 'lower';
CREATE DATABASE relabelled;
SQL
client('pg_dump', '--format=custom', "--file=$files/custom", 'postgres');
client(@restore, "$files/custom", '--dbname=relabelled');
is(sql($node, <<'SQL', 'relabelled'), "\nlower|t|t", 'a stream goes on though its key was renamed just before the dump');
INSERT INTO e (ts) VALUES ('2025-01-01 13:00Z');
SELECT windowing.refresh('labels');
SELECT m, count = (SELECT count(ts) FROM e), count = (SELECT sum(weight * count) FROM labels_changes) FROM labels;
SQL

done_testing();
