# A query of ours against the same by hand, in PostgreSQL and in DuckDB.
package Compare;

use strict;
use warnings;

use Exporter qw(import);

use Bench qw(sql timed duckdb has_duckdb same speedup);

our @EXPORT_OK = qw(compare copy_to_duckdb with_table);

sub for_duckdb
{
	my ($query) = @_;
	return $query =~ s/date_bin[(]'([^']*)',\ ts,\ 'epoch'[)]/time_bucket(interval '$1', ts)/grx;
}

sub copy_to_duckdb
{
	my ($table) = @_;
	return unless has_duckdb();

	my $columns = sql("SELECT string_agg(attname || CASE attname WHEN 'ts' THEN '::timestamp' ELSE '' END, ', ') FROM pg_attribute WHERE attrelid = '$table'::regclass AND attnum > 0");
	my $decimals = sql("SELECT string_agg(format('%L: %L', attname, format_type(atttypid, atttypmod)), ', ') FROM pg_attribute WHERE attrelid = '$table'::regclass AND atttypid = 'numeric'::regtype");

	sql("\\copy (SELECT $columns FROM $table) TO 'rows.csv' CSV HEADER");
	return duckdb("CREATE OR REPLACE TABLE $table AS FROM read_csv('rows.csv'" . ($decimals ? ", types = {$decimals})" : ')'), 1);
}

# The planner cannot count the groups of an expression, and may sort when it should hash.  So each way is tried.
sub time_best_plan
{
	my ($query, $runs) = @_;
	my %settings = map { sql("SET $_; EXPLAIN (COSTS OFF) $query") => "SET $_;" } 'enable_sort = off', 'enable_hashagg = off', 'enable_sort = on';
	my @results = map { [ timed($query, setup => $_, runs => $runs) ] } values %settings;

	return @{ (sort { $a->[0] <=> $b->[0] } @results)[0] };
}

# Time our statement and another, check their answers, and print a row.
sub compare
{
	my (%case) = @_;
	my $runs = $case{runs} // 2;
	my ($ours, $answer) = timed($case{ours}, runs => 4);
	my ($theirs, $expected) = time_best_plan($case{theirs}, $runs);
	my %peers = %{ $case{peers} // {} };

	same($case{work}, $answer, $expected);
	if (has_duckdb())
	{
		($peers{DuckDB}, $expected) = duckdb(for_duckdb($case{theirs}), $runs);
		same("$case{work} in DuckDB", $answer, $expected);

		# Its timer counts whole milliseconds.
		delete $peers{DuckDB} if $peers{DuckDB} < 5;
	}
	speedup($case{work}, $case{against}, [ $ours, $theirs ], %peers);
	return $ours;
}

sub with_table
{
	my ($name, $rows, $work) = @_;
	sql("CREATE UNLOGGED TABLE $name AS $rows; VACUUM (FREEZE, ANALYZE) $name");
	copy_to_duckdb($name);
	$work->();
	return sql("DROP TABLE $name");
}

1;
