#!/usr/bin/env perl
#
# Flink's and Spark's output on real data, as a query and as a stream.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql differences);

my $data = $ENV{CONFORMANCE} // '../shared/conformance';
plan skip_all => 'the conformance data is not here; set CONFORMANCE to its directory' unless -f "$data/cases.tsv";

my $node = start_server('main');
sql($node, <<'SQL');
CREATE TABLE arrivals (seq int PRIMARY KEY, ts timestamptz, key text, value numeric);
CREATE TABLE events (LIKE arrivals INCLUDING ALL);
CREATE TABLE expected (key text, window_start timestamptz, window_end timestamptz, n bigint, total numeric, low numeric, high numeric);
CREATE TABLE dropped (seq int);
CREATE PROCEDURE replay(block int) LANGUAGE plpgsql AS $$
BEGIN
    FOR low IN 1 .. (SELECT max(seq) FROM arrivals) BY block LOOP
        INSERT INTO events SELECT * FROM arrivals WHERE seq BETWEEN low AND low + block - 1;
        PERFORM windowing.refresh('result');
        COMMIT;
    END LOOP;
END $$;
SQL

sub check_case
{
	my (%case) = @_;
	my $name = "$case{dataset} $case{case}";
	my $arguments = join ', ', (map { "'$_'" } grep { $_ } @case{qw(size slide)}),
	  $case{offset} ? "origin => timestamp '1970-01-01' + interval '$case{offset}'" : ();
	my $query = 'SELECT key, window_start, window_end, count(*) AS n, sum(value) AS total, min(value) AS low, max(value) AS high '
	  . "FROM events, $case{kind}(ts, $arguments) GROUP BY 1, 2, 3";
	my $stream_differences = differences('SELECT key, window_start, window_end, n, total, low, high FROM result', 'TABLE expected');
	my $grace = $case{grace} || '99 days';
	my $block = $case{block} || 500;

	sql($node, <<"SQL");
SELECT windowing.drop_stream('result', if_exists => true);
TRUNCATE arrivals, events, expected, dropped;
\\copy arrivals FROM '$data/$case{dataset}/events.csv' CSV HEADER
\\copy expected FROM '$data/$case{expected_file}' CSV HEADER
SELECT windowing.refresh(windowing.create_stream('result', \$\$$query\$\$, grace => '$grace', paused => true));
CALL replay($block);
SQL
	is(sql($node, "SELECT $stream_differences, count(*) > 0 FROM expected"), '0|t', "$name, as a stream");

	if ($case{dropped_file})
	{
		my $late = q{SELECT (data->>'seq')::int FROM result_late WHERE reason = 'late'};
		is(sql($node, "\n\\copy dropped FROM '$data/$case{dropped_file}' CSV HEADER\nSELECT " . differences($late, 'TABLE dropped')), '0', "$name, dropped rows");
		return;
	}
	is(sql($node, "SET windowing.enable_panes = $_; SELECT " . differences($query, 'TABLE expected')), '0', "$name, as a query with panes $_") for qw(on off);
	is(sql($node, "DROP TABLE result; DO \$do\$ BEGIN PERFORM windowing.refresh(windowing.create_stream('result', \$\$$query\$\$)); END \$do\$; SELECT $stream_differences"),
		'0', "$name, as a first load");
	return;
}

my ($header, @lines) = split /\n/x, slurp_file("$data/cases.tsv");
foreach my $line (@lines)
{
	my %case;
	@case{ split /\t/x, $header } = split /\t/x, $line;
	check_case(%case);
}

done_testing();
