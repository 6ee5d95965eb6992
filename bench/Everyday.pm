# The queries that people write when they leave the five simple aggregates: 2M rows, 100 keys, a 5-minute tumble.
package Everyday;

use strict;
use warnings;

use Bench qw(sql);
use Compare qw(compare with_table);

my $TUMBLE = q{tumble(ts, '5 minutes')};
my $BIN = q{date_bin('5 minutes', ts, 'epoch')};
my $DISTINCT = 'count(DISTINCT visitor)';
my $PERCENTILE = 'percentile_cont(0.95) WITHIN GROUP (ORDER BY v)';

# "ours" and "theirs" each give a key, a time "w" and a number "a".
sub compare_rows
{
	my ($work, $ours, $theirs, @more) = @_;
	my $digest = q{SELECT count(*), sum(k), sum(a), sum(date_part('epoch', w)) FROM (%s) q};

	return compare(work => $work, against => '`date_bin`', ours => sprintf($digest, $ours), theirs => sprintf($digest, $theirs), @more);
}

sub compare_grouped
{
	my ($work, $aggregate, %how) = @_;
	my $query = 'SELECT ' . ($how{key} // 'k') . ' AS k, %s' . ($how{shift} // q{}) . " AS w, $aggregate AS a FROM visits%s GROUP BY " . ($how{by} // '1, 2');

	return compare_rows($work, sprintf($query, 'window_start', ", $TUMBLE"), sprintf $query, $BIN, q{});
}

# By hand, each row must be put in its twelve windows.
sub compare_hop
{
	my ($work, $aggregate) = @_;
	return compare_rows($work, "SELECT k, window_start AS w, $aggregate AS a FROM visits, hop(ts, '1 hour', '5 minutes') GROUP BY 1, 2",
		"SELECT k, $BIN - i * interval '5 minutes' AS w, $aggregate AS a FROM visits, generate_series(0, 11) s (i) GROUP BY 1, 2",
		against => 'expanding', runs => 1);
}

sub aggregates
{
	compare_grouped('`count(DISTINCT)`, 2M rows', $DISTINCT);
	compare_grouped('`percentile_cont`', $PERCENTILE);
	compare_hop('`count(DISTINCT)`, hop of 1 hour', $DISTINCT);
	compare_hop('`percentile_cont`, hop of 1 hour', $PERCENTILE);
	compare_grouped('`sum` of a `numeric`', 'sum(amount)');
	compare_grouped('`stddev`', 'stddev(v)');
	return compare_grouped('`string_agg`', q{length(string_agg(visitor::text, ','))});
}

sub groupings
{
	compare_grouped('`ROLLUP (key)`', 'sum(v)', by => '2, ROLLUP (k)');
	compare_grouped('by `window_start + interval`', 'sum(v)', shift => q{ + interval '1 minute'});
	compare_grouped('a group for almost every row', 'sum(v)', key => 'visitor');
	return compare_grouped('the same with `ROLLUP`', 'sum(v)', key => 'visitor', by => '2, ROLLUP (visitor)');
}

sub forms
{
	my $rows = q{tumble(NULL::visits, 'ts', '5 minutes')};
	my $hour = q{>= '2025-01-01 12:00' AND %1$s < '2025-01-01 13:00'};

	compare_rows('grouped over the table form', "SELECT (event).k, window_start AS w, sum((event).v) AS a FROM $rows GROUP BY 1, 2",
		"SELECT k, $BIN AS w, sum(v) AS a FROM visits GROUP BY 1, 2");
	compare_rows('a generator with no grouping', "SELECT k, window_start AS w, v AS a FROM visits, $TUMBLE OFFSET 0", "SELECT k, $BIN AS w, v AS a FROM visits OFFSET 0");
	compare_rows('the table form with `LIMIT 10`', "SELECT (event).k, window_start AS w, (event).v AS a FROM $rows LIMIT 10", "SELECT k, $BIN AS w, v AS a FROM visits LIMIT 10");

	sql('CREATE INDEX ON visits (ts)');
	return compare_rows('the table form over one hour', "SELECT (event).k, window_start AS w, (event).v AS a FROM $rows WHERE window_start " . sprintf($hour, 'window_start'),
		"SELECT k, $BIN AS w, v AS a FROM visits WHERE ts " . sprintf($hour, 'ts'), against => '`date_bin` and an index');
}

sub everyday
{
	return with_table('visits', <<'SQL', sub { aggregates(); groupings(); forms() });
SELECT timestamptz '2025-01-01' + i * interval '43200 us' AS ts, floor(random() * 100)::int AS k, floor(random() * 40000) / 4 AS v,
       floor(random() * 10000)::int AS visitor, (random() * 1000)::numeric(10, 2) AS amount
FROM generate_series(0, 1999999) i
SQL
}

1;
