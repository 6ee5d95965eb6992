#!/usr/bin/env perl
#
# A windowed query on distributed tables gives what it does on local ones, or is refused.
use strict;
use warnings;

use Citus qw(start_cluster rows_of);
use Test::More;
use Windowing qw(sql);

my ($node) = start_cluster();

# The schema "spread" has a distributed copy of each table in "test".
sql($node, <<'SQL');
\set QUIET on
SET citus.enable_ddl_propagation = on;
\i test/include/setup.sql
SELECT setseed(0.5);
\i test/include/random_query.sql
CREATE SCHEMA spread;
CREATE TABLE spread.plain AS TABLE plain;
CREATE TABLE spread.secured AS TABLE secured;
CREATE TABLE spread.names AS TABLE names;
CREATE TABLE spread.parted (LIKE parted) PARTITION BY RANGE (id);
CREATE TABLE spread.parted_1 PARTITION OF spread.parted FOR VALUES FROM (0) TO (1000);
CREATE TABLE spread.parted_2 PARTITION OF spread.parted DEFAULT;
SELECT create_reference_table('spread.names'), create_distributed_table('spread.plain', 'i2'), create_distributed_table('spread.secured', 'i8'),
       create_distributed_table('spread.parted', 'i2');
INSERT INTO spread.parted TABLE parted;
CREATE TABLE worded AS SELECT ts, txt FROM plain WHERE txt IS NOT NULL;
CREATE TABLE spread.worded AS TABLE worded;
SELECT create_distributed_table('spread.worded', 'txt');
SQL

# Equal numbers may be shown with other scales, and an average may be rounded at another digit.
sub answer
{
	my ($schemas, $query) = @_;
	my (undef, $rows, $error) = $node->psql('postgres', "SET search_path = $schemas, public; $query", extra_params => ['--set=VERBOSITY=verbose']);

	return $error if $error =~ /ERROR:/x;
	return join "\n", sort split /\n/x, $rows =~ s/(?<![\w:.])(-?\d+(?:[.]\d+)?)(?![\w:])/sprintf '%.9g', $1 + 0/gerx;
}

# Citus raises these for such aggregates with no generator at all.
my %errors_of_citus = (
	'division by zero' => 'SELECT sum(10 / i4) FILTER (WHERE i4 <> 0), var_pop(i4), lone_sum(i4) FROM plain',
	'could not determine which collation' => 'SELECT greatest_text(big) FROM plain',
	'no matching oid for function' => 'SELECT max(m) FROM plain');
like(answer('spread, test', $errors_of_citus{$_}), qr/\Q$_\E/x, "Citus alone gives: $_") for sort keys %errors_of_citus;

sub outcome
{
	my ($query) = @_;
	my $local = answer('test', $query);
	my $spread = answer('spread, test', $query);

	return "fails locally: $query: $local" if $local =~ /ERROR:/x;
	return 'same' if $spread eq $local;
	return 'refused by us' if $spread =~ /must\ be\ grouped\ by\ its\ column|cannot\ form\ its\ windows/x;
	return 'refused by Citus' if $spread =~ /ERROR:\ \ 0A000/x || grep { index($spread, $_) >= 0 } keys %errors_of_citus;
	return "different: $query: " . substr $spread, 0, 300;
}

my %outcomes;
$outcomes{ outcome($_) }++ for split /\n/x, sql($node, 'SET search_path = test, public; DO $$ BEGIN PERFORM setseed(0.25); END $$; SELECT ours FROM generate_series(1, '
	  . ($ENV{SOAK} ? 1500 : 300) . ') i, LATERAL (SELECT (random_query()).ours WHERE i > 0) q');
note "$outcomes{$_} $_" for sort keys %outcomes;
is_deeply([ sort keys %outcomes ], [ 'refused by Citus', 'refused by us', 'same' ], 'each random query is right or refused');
cmp_ok(2 * $outcomes{same}, '>', $outcomes{'refused by us'} + $outcomes{'refused by Citus'}, 'and over a third are right');

my $sessions = q{SELECT window_start, count(*) FROM %s, session(ts, '2 s') %s};
my %expected = (
	sprintf($sessions, 'plain', 'GROUP BY 1') => 'refused by us',
	sprintf($sessions, 'plain', 'GROUP BY 1, i2') => 'same',
	sprintf($sessions, 'plain', 'GROUP BY 1, i2 % 2') => 'refused by us',
	sprintf($sessions, 'plain', 'WHERE i2 = 1 GROUP BY 1') => 'same',
	sprintf($sessions, 'plain', 'WHERE i2 IN (0, 1) GROUP BY 1') => 'refused by us',
	sprintf($sessions, 'plain JOIN names n USING (i2)', 'GROUP BY 1, n.i2') => 'same',
	sprintf($sessions, '(SELECT ts, i2 FROM plain GROUP BY 1, 2) p', 'GROUP BY 1') => 'refused by us',
	sprintf($sessions, '(SELECT ts, i2 FROM plain GROUP BY 1, 2) p', 'GROUP BY 1, i2') => 'same',
	sprintf($sessions, '(SELECT ts FROM plain UNION ALL SELECT ts FROM parted) p', 'GROUP BY 1') => 'refused by us',
	sprintf($sessions, '(SELECT ts FROM plain OFFSET 0) p', 'GROUP BY 1') => 'same',
	'WITH gathered AS MATERIALIZED (SELECT ts FROM plain) ' . sprintf($sessions, 'gathered', 'GROUP BY 1') => 'same',
	'WITH inlined AS (SELECT ts FROM plain) ' . sprintf($sessions, 'inlined', 'GROUP BY 1') => 'refused by us',
	q{SELECT window_start, count(DISTINCT i4) FROM plain, session(ts, '2 s') GROUP BY 1, i2} => 'same',
	q{SELECT window_start, count(DISTINCT i4) FROM names JOIN plain USING (i2), session(ts, '2 s') GROUP BY 1, i2} => 'refused by us',
	q{SELECT window_start, count(DISTINCT i4) FROM plain, session(ts, '2 s') WHERE i2 = (SELECT 1) GROUP BY 1} => 'refused by us',
	q{SELECT window_start, count(*) FROM worded, session(ts, '2 s') GROUP BY 1, txt} => 'same',
	q{SELECT window_start, count(*) FROM worded, session(ts, '2 s') GROUP BY 1, txt::bpchar} => 'refused by us',
	q{SELECT window_start, count(DISTINCT i2) FROM plain, sliding(ts, '2 s') GROUP BY 1} => 'refused by us',
	q{SELECT window_start, count(*) FROM tumble(NULL::plain, 'ts', '1 min') GROUP BY 1} => 'same',
	q{SELECT window_start, count(*) FROM session('plain', 'ts', '2 s') GROUP BY 1} => 'same',
	q{SELECT id, session_of(ts, '2 s') OVER (ORDER BY ts) FROM plain} => 'same');
is(outcome($_), $expected{$_}, "$expected{$_}: $_") for sort keys %expected;

foreach my $windows (q{tumble(ts, '1 min') GROUP BY 1}, q{hop(ts, '10 min', '1 min') GROUP BY 1, i4}, q{session(ts, '2 s') GROUP BY 1, i2})
{
	like(sql($node, "EXPLAIN SELECT window_start, sum(f8) FROM spread.plain, $windows"), qr/Citus\ Adaptive.*Task.*Panes.*on\ plain_\d+/sx, "the shards have the pane plan for $windows");
}

done_testing();
