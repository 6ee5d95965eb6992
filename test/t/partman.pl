#!/usr/bin/env perl
#
# The usual set-up, end to end.  pg_partman keeps a few days of orders, and streams keep
# their figures by the minute, day and month.  Six weeks pass, with corrections and late
# rows every day, a dump and restore in one month, and a pg_upgrade in the next.
#
# The tables, the changes and the expected answers are in test/include/partman.sql.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql has_extension);

# With no older installation to hand, upgrade from the same version.
my $old = start_server('old', q{}, $ENV{OLD_INSTALLATION} ? (install_path => $ENV{OLD_INSTALLATION}) : (), extra => ['--data-checksums']);
my $new = PostgreSQL::Test::Cluster->new('new');
$new->init(extra => ['--data-checksums']);
$new->append_conf('postgresql.conf', "timezone = 'UTC'\nlog_statement = none");
$new->start;
plan skip_all => 'pg_partman is not installed for both the old and the new server' if grep { !has_extension($_, 'pg_partman') } $old, $new;
$new->stop;

# These say where the orders are at present.
my ($node, $database) = ($old, 'postgres');

sub run { my ($text) = @_; return sql($node, $text, $database); }

sub dump_and_restore
{
	my $file = $node->basedir . '/dump';

	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$file", $database ], 'pg_dump succeeds');
	run('CREATE DATABASE restored');
	$database = 'restored';
	$node->command_ok([ 'pg_restore', '--exit-on-error', "--dbname=$database", $file ], 'pg_restore succeeds');
	return;
}

sub upgrade
{
	$old->stop;
	command_ok(
		[   'pg_upgrade', '--no-sync', '-d', $old->data_dir, '-D', $new->data_dir, '-b', $old->config_data('--bindir'), '-B', $new->config_data('--bindir'),
			'-s', $new->host, '-p', $old->port, '-P', $new->port ],
		'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version);
	$new->start;
	$node = $new;
	return;
}

my %moves = ('2025-01-21' => \&dump_and_restore, '2025-02-12' => \&upgrade);

run(slurp_file('test/include/partman.sql'));
my @days = split /\n/x, run('SELECT first_day() + i FROM generate_series(0, 41) i');

foreach my $number (0 .. $#days)
{
	my $day = $days[$number];
	my $move = $moves{$day};

	# Every other week, old partitions are detached and not dropped.
	my $maintain = sprintf q{CALL maintain('%s', keep_tables => %s);}, $day, int($number / 7) % 2 ? 'true' : 'false';

	# On some days a partition goes before the streams have seen the corrections to it.
	my $early_maintenance = $move || $number % 3 == 2 ? $maintain : q{};

	# The worker is running, but the streams are paused for a move so that changes are queued.
	my $pause = $move ? 'SELECT windowing.pause(stream) FROM windowing.streams;' : q{};

	run(<<"SQL");
SELECT setseed($number / 100.0);
BEGIN; CALL plan_new_orders('$day'); CALL change_orders(); CALL change_archive(); COMMIT;
CALL refresh_all();
$pause
BEGIN; CALL plan_corrections(); CALL change_orders(); $early_maintenance CALL change_archive(); COMMIT;
SQL

	if ($move)
	{
		is(run(<<"SQL"), 't|t', "$day: changes are queued for an open month that has lost rows");
SELECT (SELECT pending_rows > 0 FROM windowing.streams WHERE name = 'by_month'),
       sum(total) > 2 * (SELECT sum(amount) FROM orders)
FROM by_month WHERE window_start = date_trunc('month', date '$day') AND NOT is_final
SQL
		$move->();
		run('SELECT windowing.resume(stream) FROM windowing.streams');
	}

	is(run(<<"SQL"), q{}, "$day: maintenance changes no figure");
CALL refresh_all();
CREATE TEMP TABLE earlier_figures AS TABLE figures;
$maintain
CALL refresh_all();
SELECT mismatches('figures', 'earlier_figures');
SQL
	is(run(q{SELECT mismatches('figures', 'expected_figures')}), q{}, "$day: the streams agree with the archive");
	is(run(q{SELECT mismatches('late', 'expected_late')}), q{}, "$day: every other change is in a late table");

	# The days after a failure would only repeat it.
	last unless Test::More->builder->is_passing;
}

is(run(q{SELECT string_agg(DISTINCT state, ',') FROM windowing.streams}), 'running', 'the streams are running');

# The run must have done what it is meant to.
is(run(q{SELECT min(placed_at)::date FROM orders WHERE tableoid <> 'orders_default'::regclass}), $days[-4], 'only four days of orders are left');
cmp_ok(run('SELECT count(*) FROM orders_default'), '>', 0, 'apart from late ones in the default partition');
is(run(q{SELECT count(*) FROM pg_class WHERE relname ~ '^orders_p[0-9_]+$' AND relkind = 'r' AND NOT relispartition}),
	21, 'three weeks of partitions were detached, and the others dropped');
is(run('SELECT DISTINCT window_start::date, is_final FROM by_month ORDER BY 1'), "2025-01-01|t\n2025-02-01|f", 'one month is final and the next is open');
is(run(q{SELECT stream, reason, string_agg(DISTINCT operation, ',' ORDER BY operation) FROM late GROUP BY 1, 2 ORDER BY 1, 2}) . "\n", <<'TEXT', 'each kind of change was late for each stream');
by_day|purged|DELETE,INSERT,UPDATE
by_minute|late|DELETE,INSERT,UPDATE
by_month|late|DELETE,INSERT,UPDATE
TEXT

done_testing();
