#!/usr/bin/env perl
#
# Streams go on after pg_upgrade, and ALTER EXTENSION UPDATE gives what a fresh installation
# does.  release.pl updates streams that an earlier release made.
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
my ($version) = slurp_file('windowing.control') =~ /default_version\ =\ '(.*)'/x;
my $members = <<'SQL';
SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::text),
       (SELECT string_agg(concat_ws(' ', attname, atttypid::regtype, attnotnull, attstorage), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = objid AND attnum > 0),
       (SELECT concat_ws(' ', reloptions, relam, relreplident, (SELECT array_agg(grantee) FROM aclexplode(relacl) WHERE grantee <> relowner))
        FROM pg_class WHERE oid = objid),
       (SELECT CASE prokind WHEN 'a' THEN pg_get_function_arguments(oid) || ' ' || proparallel::text ELSE pg_get_functiondef(oid) END
        FROM pg_proc WHERE oid = objid),
       (SELECT concat_ws(' ', aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn, aggfinalextra)
        FROM pg_aggregate WHERE aggfnoid = objid),
       (SELECT concat_ws(' ', evtevent, evtenabled) FROM pg_event_trigger WHERE oid = objid),
       extconfig
FROM pg_depend JOIN pg_extension ON pg_extension.oid = refobjid WHERE deptype = 'e' AND extname = 'windowing' ORDER BY 1
SQL
sql($new, 'CREATE DATABASE fresh');
my $fresh = sql($new, "CREATE EXTENSION windowing; $members", 'fresh');
my @earlier = split /\n/x, sql($new, "SELECT version FROM pg_available_extension_versions WHERE name = 'windowing' AND version <> '$version'");
ok(scalar @earlier, 'there are earlier versions to update from');

# Default privileges once gave others rights on the extension's tables.
sql($new, 'CREATE ROLE everyone');
foreach my $from (@earlier)
{
	sql($new, qq{CREATE DATABASE "from $from"});
	sql($new, <<"SQL", "from $from");
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO everyone;
CREATE EXTENSION windowing VERSION '$from';
REVOKE ALL ON windowing.streams FROM everyone;
SQL
	is(sql($new, "ALTER EXTENSION windowing UPDATE; $members", "from $from"), $fresh, "an update from $from gives the same objects");
}

done_testing();
