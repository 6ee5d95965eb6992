#!/usr/bin/env perl
#
# Streams go on after pg_upgrade, and after ALTER EXTENSION UPDATE.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Carried qw(make_streams carry_on);
use Windowing qw(start_server sql eventually);

# With no older installation to hand, upgrade from the same version.
my $old = start_server('old', q{}, $ENV{OLD_INSTALLATION} ? (install_path => $ENV{OLD_INSTALLATION}) : (), extra => ['--data-checksums']);
make_streams($old);
sql($old, 'CREATE DATABASE reference TEMPLATE postgres', 'template1');
my $expected = carry_on($old, 'reference');
$old->stop;

my $new = PostgreSQL::Test::Cluster->new('new');
$new->init(extra => ['--data-checksums']);
$new->append_conf('postgresql.conf', "timezone = 'UTC'\nshared_preload_libraries = 'windowing'");
command_ok(
	[   'pg_upgrade', '--no-sync', '-d', $old->data_dir, '-D', $new->data_dir, '-b', $old->config_data('--bindir'), '-B', $new->config_data('--bindir'),
		'-s', $new->host, '-p', $old->port, '-P', $new->port ],
	'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version);
$new->start;
sql($new, 'CREATE DATABASE running TEMPLATE postgres', 'template1');
is(carry_on($new), $expected, 'streams go on');
sql($new, q{SELECT windowing.resume('sums')}, 'running');
eventually($new, q{SELECT sum(sum) = 4 FROM sums WHERE NOT is_final AND window_start = '2025-01-01 11:00Z'}, 'under the worker too', 'running');

# Every other version that can be installed must update to just what a fresh install gives.
# So that this is tested before there is one, make one that differs by a comment.
my ($version) = slurp_file('windowing.control') =~ /default_version\ =\ '(.*)'/x;
my $scripts = $new->config_data('--sharedir') . '/extension';
append_to_file("$scripts/windowing--rehearsal.sql", slurp_file("sql/windowing--$version.sql") . "COMMENT ON VIEW windowing.streams IS NULL;\n");
my ($comment) = slurp_file("sql/windowing--$version.sql") =~ /^(COMMENT\ ON\ VIEW\ windowing.streams.*?;)$/msx;
append_to_file("$scripts/windowing--rehearsal--$version.sql", $comment);

my $members = <<'SQL';
SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::text),
       (SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = objid AND attnum > 0),
       (SELECT pg_get_function_arguments(oid) || prosrc FROM pg_proc WHERE oid = objid)
FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'windowing') ORDER BY 1
SQL
sql($new, 'CREATE DATABASE fresh');
my $fresh = sql($new, "CREATE EXTENSION windowing; $members", 'fresh');

foreach my $from (split /\n/x, sql($new, "SELECT version FROM pg_available_extension_versions WHERE name = 'windowing' AND version <> '$version'"))
{
	sql($new, qq{CREATE DATABASE "from $from"});
	sql($new, "CREATE EXTENSION windowing VERSION '$from'", "from $from");
	make_streams($new, "from $from");
	is(sql($new, "ALTER EXTENSION windowing UPDATE; $members", "from $from"), $fresh, "an update from $from gives the same objects");
	is(carry_on($new, "from $from"), $expected, 'and streams go on');
}
unlink glob "$scripts/windowing--rehearsal*";

done_testing();
