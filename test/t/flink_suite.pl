#!/usr/bin/env perl
#
# The input and output of Flink's own window tests.  Each query runs as one stream.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql);

my $data = ($ENV{CONFORMANCE} // '../shared/conformance') . '/flink-suite';
plan skip_all => 'the conformance data is not here; set CONFORMANCE to its directory' unless -f "$data/cases.tsv";

my (undef, @lines) = split /\n/x, slurp_file("$data/cases.tsv");
my $node = start_server('main');
sql($node, <<"SQL");
CREATE TABLE t1 (seq int, ts timestamp, i int, d float8, f float4, bigdec numeric(10,2), string text, name text);
CREATE TABLE t2 (LIKE t1);
CREATE TABLE arrivals1 (LIKE t1);
CREATE TABLE arrivals2 (LIKE t1);
\\copy arrivals1 FROM '$data/t1.csv' CSV HEADER
\\copy arrivals2 FROM '$data/t2.csv' CSV HEADER
SQL
sql($node, <<'SQL');
CREATE PROCEDURE replay() LANGUAGE plpgsql AS $$
BEGIN
    FOR arrival IN 1 .. greatest((SELECT max(seq) FROM arrivals1), (SELECT max(seq) FROM arrivals2)) LOOP
        INSERT INTO t1 SELECT * FROM arrivals1 WHERE seq = arrival;
        INSERT INTO t2 SELECT * FROM arrivals2 WHERE seq = arrival;
        PERFORM windowing.refresh('result');
        COMMIT;
    END LOOP;
END $$;

-- The query's own columns of a row.  The column "strs" is a set, so its parts are sorted.
CREATE FUNCTION comparable(r jsonb) RETURNS jsonb RETURN (
    SELECT jsonb_object_agg(key, CASE WHEN key = 'strs' THEN to_jsonb(ARRAY(SELECT unnest(string_to_array(value #>> '{}', '|')) ORDER BY 1)) ELSE value END)
    FROM jsonb_each(r) WHERE key IN (SELECT attname FROM pg_attribute WHERE attrelid = to_regclass('expected')));
SQL

foreach my $line (@lines)
{
	my ($name, $query) = split /\t/x, $line;
	my $rows = 'SELECT comparable(to_jsonb(r)) FROM %s r ORDER BY 1';

	sql($node, <<"SQL");
DROP TABLE IF EXISTS result, expected;
TRUNCATE t1, t2;
CREATE TABLE expected AS $query WITH NO DATA;
\\copy expected FROM '$data/expected/$name.csv' CSV HEADER
SELECT windowing.refresh(windowing.create_stream('result', \$\$$query\$\$, grace => '1 s', emit => 'final', paused => true));
CALL replay();
SELECT windowing.advance('result', '2020-10-20');
SQL
	is(sql($node, sprintf $rows, 'result'), sql($node, sprintf $rows, 'expected') || 'some rows', $name);
}

done_testing();
