#!/usr/bin/env perl
#
# Several workers keep streams that join and rank, while writers change all their tables and the
# server crashes.  No write may fail, and each stream must end up equal to its query.
use strict;
use warnings;

use Test::More;
use Windowing qw(start_server sql eventually differences start_load stop_load slow_down workers);

my $node = start_server('main', "shared_preload_libraries = 'windowing'\nwindowing.max_workers = 3\n");
my %queries = (
	by_plan => <<'SQL',
SELECT window_start, plan, sum(amount) AS n
FROM orders JOIN lines ON of_order = orders.id JOIN customers c ON c.id = customer, tumble(ts, '1 hour') GROUP BY 1, 2
SQL
	top_three => <<'SQL',
SELECT window_start, customer, n FROM (
    SELECT window_start, customer, count(*) AS n, row_number() OVER (PARTITION BY window_start ORDER BY count(*) DESC, customer)
    FROM orders, hop(ts, '2 hours', '1 hour') GROUP BY 1, 2) ranked
WHERE row_number <= 3
SQL
	unpaid => <<'SQL',
SELECT window_start, id, customer AS n FROM orders, tumble(ts, '1 hour') o
WHERE NOT EXISTS (SELECT FROM payments, tumble(payments.ts, '1 hour') p WHERE p.window_start = o.window_start AND payments.customer = orders.customer)
SQL
);

sql($node, <<'SQL');
CREATE TABLE orders (id serial PRIMARY KEY, customer int, ts timestamptz);
CREATE TABLE lines (of_order int, amount int);
CREATE TABLE payments (customer int, ts timestamptz);
CREATE TABLE customers AS SELECT id, 0 AS plan FROM generate_series(1, 500) id;
CREATE INDEX ON orders (customer);
CREATE INDEX ON lines (of_order);
SQL
sql($node, "SELECT windowing.create_stream('$_', \$\$$queries{$_}\$\$, grace => '1 day', changes => 'retracting')") foreach sort keys %queries;
slow_down($node, 'top_three', 0.1);

# Each statement commits by itself, so a line may come before its order or after.
my $writes = <<'SQL';
\set customer random(1, 500)
\set minute random(0, 300)
INSERT INTO lines SELECT last_value + :customer % 7 - 3, :minute FROM orders_id_seq;
INSERT INTO orders (customer, ts) VALUES (:customer, timestamptz '2025-01-01Z' + :minute * interval '1 min');
INSERT INTO payments SELECT :customer, timestamptz '2025-01-01Z' + :minute * interval '1 min' WHERE :minute % 9 = 0;
UPDATE customers SET plan = :minute % 4 WHERE id = :customer;
DELETE FROM orders WHERE id = :customer * 3 AND :minute % 5 = 0;
SQL

foreach my $round (1 .. ($ENV{SOAK} ? 20 : 3))
{
	my $load = start_load($node, $writes, '--client=3', '--rate=300');
	my $taken = sql($node, 'SELECT min(rows_in) FROM windowing.streams');

	eventually($node, "SELECT min(rows_in) > $taken + 300 FROM windowing.streams", "all streams take rows in round $round");
	eventually($node, 'SELECT ' . workers() . ' > 1', 'with several workers');
	$node->stop('immediate');
	unlike(stop_load($load), qr/ERROR:/x, 'no write fails');
	$node->start;
}

foreach my $name (sort keys %queries)
{
	my $columns = sql($node, "SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '$name'::regclass AND attnum BETWEEN 1 AND 3");

	eventually($node, 'SELECT ' . differences("SELECT $columns FROM $name", $queries{$name}) . " = 0 AND EXISTS (TABLE $name)", "$name equals its query");
	is( sql($node, 'SELECT ' . differences("SELECT $columns, count(*) FROM $name GROUP BY 1, 2, 3",
			"SELECT $columns, sum(weight) FROM ${name}_changes GROUP BY 1, 2, 3 HAVING sum(weight) <> 0")),
		'0', 'and its feed adds up to it');
}
is(sql($node, q{SELECT string_agg(DISTINCT state, ',') FROM windowing.streams}), 'running', 'none is failing');

done_testing();
