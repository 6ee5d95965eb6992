# What a step costs a stream whose query ranks the rows of a window or joins them, or that has many clocks.
package Shapes;

use strict;
use warnings;

use Bench qw(sql timed best same speedup slowdown median);

sub refresh
{
	my ($name) = @_;
	return "SELECT windowing.refresh('$name')";
}

sub create_stream
{
	my ($name, $query, $grace) = @_;
	return sql("SELECT windowing.create_stream('$name', \$\$$query\$\$, grace => '$grace', paused => true);" . refresh($name));
}

# The time of a query by hand.  Its rows must be the stream's, as far as a hash of some columns can tell.
sub time_query
{
	my ($name, $columns, $query) = @_;
	my ($time) = timed("SELECT count(q) FROM ($query) q", runs => 2);
	my $digest = "SELECT count(*), sum(hashtext(($columns)::text)) % 1000000 FROM";

	same($name, sql("$digest $name"), sql("$digest ($query) q"));
	return $time;
}

# Nexmark's events for some seconds, from a given one.  A second has 200 new people, 600 auctions and 10,000 bids.
# Sellers are mostly new people, and bids are mostly for new auctions.
sub add_events
{
	my ($first, $seconds) = @_;
	my $numbered = sub {
		my ($rate) = @_;
		return "generate_series($first * $rate, ($first + $seconds) * $rate - 1) i, LATERAL (SELECT timestamptz '2025-01-01' + i * (interval '1 second' / $rate)) t (ts)";
	};
	my ($people, $auctions, $bids) = map { $numbered->($_) } 200, 600, 10_000;

	return <<"SQL";
INSERT INTO people SELECT ts, i, 'person ' || i FROM $people;
INSERT INTO auctions SELECT ts, i, floor(i / 3 * (1 - random() ^ 8)) FROM $auctions;
INSERT INTO bids SELECT ts, greatest(0, i * 3 / 50 - floor(random() ^ 2 * 100)), floor(i / 50 * random()), floor(10 ^ (random() * 6) * 100) FROM $bids;
SQL
}

my @NEXMARK = (
	{ name => 'q5', against => 'pre-aggregating and expanding', columns => 'window_start, auction, n', stream => <<'STREAM', by_hand => <<'BY_HAND' },
SELECT window_start, auction, n FROM (
    SELECT window_start, auction, count(*) AS n, rank() OVER (PARTITION BY window_start ORDER BY count(*) DESC) AS place
    FROM bids, hop(ts, '10 seconds', '2 seconds') GROUP BY 1, 2) r
WHERE place = 1
STREAM
WITH c AS MATERIALIZED (
    SELECT w - i * interval '2 seconds' AS window_start, auction, sum(n)::int8 AS n
    FROM (SELECT date_bin('2 seconds', ts, 'epoch') AS w, auction, count(*) AS n FROM bids GROUP BY 1, 2) p, generate_series(0, 4) s (i) GROUP BY 1, 2)
SELECT * FROM c JOIN (SELECT window_start, max(n) AS n FROM c GROUP BY 1) m USING (window_start, n)
BY_HAND
	{ name => 'q7', against => '`date_bin`', columns => 'window_start, ts, auction, bidder, price', stream => <<'STREAM', by_hand => <<'BY_HAND' },
SELECT window_start, ts, auction, bidder, price
FROM (SELECT window_start, ts, auction, bidder, price FROM bids, tumble(ts, '10 seconds')) b
JOIN (SELECT window_start, max(price) AS price FROM bids, tumble(ts, '10 seconds') GROUP BY 1) m USING (window_start, price)
STREAM
SELECT window_start, ts, auction, bidder, price
FROM (SELECT date_bin('10 seconds', ts, 'epoch') AS window_start, * FROM bids) b
JOIN (SELECT date_bin('10 seconds', ts, 'epoch') AS window_start, max(price) AS price FROM bids GROUP BY 1) m USING (window_start, price)
BY_HAND
	{ name => 'q8', against => '`date_bin`', columns => 'window_start, id, name', stream => <<'STREAM', by_hand => <<'BY_HAND' });
SELECT window_start, id, name
FROM (SELECT window_start, id, name FROM people, tumble(ts, '10 seconds') GROUP BY 1, 2, 3) p
JOIN (SELECT window_start, seller AS id FROM auctions, tumble(ts, '10 seconds') GROUP BY 1, 2) a USING (window_start, id)
STREAM
SELECT window_start, id, name
FROM (SELECT date_bin('10 seconds', ts, 'epoch') AS window_start, id, name FROM people) p
JOIN (SELECT DISTINCT date_bin('10 seconds', ts, 'epoch') AS window_start, seller AS id FROM auctions) a USING (window_start, id)
BY_HAND

# After 100 seconds of events, each step takes one more.  Ten steps fill a window, and one costs more the fuller that is,
# so this gives their mean.
sub nexmark
{
	my %total;

	sql('CREATE TABLE people (ts timestamptz, id int8, name text); CREATE TABLE auctions (ts timestamptz, id int8, seller int8);'
		  . 'CREATE TABLE bids (ts timestamptz, auction int8, bidder int8, price int8); SELECT setseed(0);'
		  . add_events(0, 100)
		  . 'CREATE INDEX ON people (ts); CREATE INDEX ON auctions (ts); CREATE INDEX ON bids (ts); VACUUM ANALYZE people, auctions, bids');
	create_stream($_->{name}, $_->{stream}, '2 seconds') for @NEXMARK;

	# The steps share a session, as a worker's do.  The first ten warm it up.
	my $steps = join q{}, map { refresh($_->{name}) . ";\n" } @NEXMARK;
	my @times = sql(join q{}, map { add_events($_, 1) . ($_ < 110 ? $steps : "\\timing on\n$steps\\timing off\n") } 100 .. 119) =~ /^Time:\ ([\d.]+)\ ms/gmx;
	$total{ $NEXMARK[ $_ % @NEXMARK ]{name} } += $times[$_] for 0 .. $#times;

	foreach my $case (@NEXMARK)
	{
		speedup("Nexmark $case->{name}, a step of 1 second in 120", $case->{against}, [ $total{ $case->{name} } / 10, time_query(@{$case}{qw(name columns by_hand)}) ]);
	}
	return sql('DROP TABLE q5, q7, q8, people, auctions, bids');
}

# Each stream has a source of its own, so that a step finds just the rows that were added for it.
sub time_sales
{
	my ($name) = @_;
	return timed(refresh($name), runs => 8,
		before => "INSERT INTO ${name}_sales SELECT timestamptz '2025-01-01' + random() * interval '1 hour', floor(random() * 10000), floor(random() * 100) FROM generate_series(1, 10000);");
}

sub top_ten
{
	my $totals = 'SELECT window_start, k, count(*) AS n, sum(v) AS total FROM %s GROUP BY 1, 2';
	my %queries = (
		unranked => $totals,
		ranked => "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY window_start ORDER BY total DESC, k) AS place FROM ($totals) t) r WHERE place <= 10");

	foreach my $name (keys %queries)
	{
		sql("CREATE TABLE ${name}_sales (ts timestamptz, k int, v int); INSERT INTO ${name}_sales SELECT '2025-01-01', k, 1 FROM generate_series(0, 9999) k");
		create_stream($name, sprintf($queries{$name}, "${name}_sales, tumble(ts, '1 hour')"), '1 hour');
	}
	my ($ranked, $unranked) = best(4, sub { time_sales('ranked') }, sub { time_sales('unranked') });

	foreach my $name (keys %queries)
	{
		time_query($name, 'window_start, k, n, total' . ($name eq 'ranked' ? ', place' : q{}),
			sprintf $queries{$name}, "(SELECT date_bin('1 hour', ts, 'epoch') AS window_start, * FROM ${name}_sales) s");
		sql("DROP TABLE $name, ${name}_sales");
	}
	return slowdown('top 10 of 10,000 keys, a step of 10,000 rows', 'without the rank', [ $ranked, $unranked ]);
}

# A customer with an order in each of ten open windows moves to another region.
sub joined_row
{
	my $totals = 'SELECT region, %s AS window_start, count(*) AS n, sum(amount) AS total FROM orders JOIN customers c ON c.id = customer%s GROUP BY 1, 2';

	sql(<<'SQL');
CREATE TABLE customers (id int PRIMARY KEY, region int);
INSERT INTO customers SELECT i, i % 100 FROM generate_series(1, 100000) i;
CREATE TABLE orders AS
SELECT timestamptz '2025-01-01' + i * interval '864 ms' AS ts, 1 + (i * 7919::int8 % 100000)::int AS customer, floor(random() * 1000)::int AS amount
FROM generate_series(0, 999999) i;
CREATE INDEX ON orders (customer);
VACUUM ANALYZE customers, orders;
SQL
	create_stream('regions', sprintf($totals, 'window_start', q{, tumble(ts, '1 day')}), '1 month');
	my ($step) = timed(refresh('regions'), runs => 10, before => 'UPDATE customers SET region = (region + 1) % 100 WHERE id = (SELECT 1 + floor(random() * 100000)::int);');

	speedup('1 change to a joined table of 100,000', '`date_bin`',
		[ $step, time_query('regions', 'region, window_start, n, total', sprintf $totals, q{date_bin('1 day', ts, 'epoch')}, q{}) ]);
	return sql('DROP TABLE regions, orders, customers');
}

sub shapes
{
	nexmark();
	top_ten();
	return joined_row();
}

# A million devices each have an open window.  A step takes one row from each of a thousand of them, which moves their clocks.
sub clocks
{
	my $by_device = q{SELECT device, window_start, count(*) AS n FROM pings, tumble(ts, '1 hour') GROUP BY 1, 2};
	my $by_region = q{SELECT device % 1000 AS region, window_start, count(*) AS n FROM pings, tumble(ts, '1 hour') GROUP BY 1, 2};
	my $second = 0;

	sql(q{CREATE TABLE pings AS SELECT device, timestamptz '2025-01-01' AS ts FROM generate_series(1, 1000000) device});
	foreach my $case ([ 'grouped by device', $by_device, 'device' ], [ 'grouped by region', $by_region, 'region' ])
	{
		my ($work, $query, $key) = @{$case};
		my %times;

		create_stream('one_clock', $query, '10 minutes');
		sql("SELECT windowing.create_stream('many_clocks', \$\$$query\$\$, clock_by => 'device', paused => true);" . refresh('many_clocks') . '; VACUUM');
		for (1 .. 9)
		{
			$second++;
			sql("INSERT INTO pings SELECT (i * 997 + $second * 31) % 1000000 + 1, timestamptz '2025-01-01' + interval '$second s' FROM generate_series(1, 1000) i");
			push @{ $times{$_} }, (timed(refresh($_), setup => 'SELECT FROM windowing.streams;'))[0] for qw(one_clock many_clocks);
		}
		my ($one, $many) = map { median(@{ $times{$_} }) } qw(one_clock many_clocks);

		time_query('many_clocks', "$key, window_start, n", $query);
		slowdown("a step of 1,000 rows with 1M clocks, $work", 'one clock', [ $many, $one ]);
		sql('DROP TABLE one_clock, many_clocks');
	}
	sql('DROP TABLE pings');
	return;
}

1;
