#!/usr/bin/env perl
#
# The manual, the examples and the demo say what the extension does.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql run_blocks in_grafana);

my $node = start_server('main');
my $pages = 0;

sub link_works
{
	my ($page, $link) = @_;
	my ($file, $anchor) = split /[#]/x, $link;
	my $path = $file eq q{} ? $page : ($page =~ s{[^/]*$}{}rx) . $file;

	return -e $path && (!defined $anchor || grep { $anchor eq lc s/[^\w\ -]//grx =~ tr/ /-/r } slurp_file($path) =~ /^[#]+\ (.*)$/gmx);
}

# Add 100,000 old minutes, and ask of each query that fills gaps whether it reads under 100 rows.
sub reads_of_panels
{
	my ($text) = @_;
	my $reads = q{(SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname ~ '^(requests|minutes)(_at_idx|_window_start_idx)?$')};

	return q{INSERT INTO requests SELECT timestamptz '2024-01-01' + i * interval '1 minute', 1 FROM generate_series(1, 100000) i;}
	  . q{SELECT FROM windowing.repair('minutes', '-infinity') \gset} . "\nANALYZE;"
	  . join q{}, map { "BEGIN; SELECT $reads AS before \\gset\nSELECT count(q) FROM (" . in_grafana(s/;\s*\z//rx) . ") q \\gset\nSELECT $reads - :before < 100; COMMIT;" }
	  grep { /window_series/x } $text =~ /^```sql\n(.*?)^```/gmsx;
}

# A page's SQL blocks run in order in a database of its own.
foreach my $page ('README.md', glob 'docs/*.md')
{
	my $text = slurp_file($page);
	my $database = 'page' . ++$pages;

	sql($node, "CREATE DATABASE $database");
	sql($node, 'CREATE EXTENSION windowing', $database) unless $text =~ /^CREATE\ EXTENSION\ windowing;/mx;

	# That page needs several servers, and has tests of its own.
	run_blocks($node, $database, $page, $text) unless $page eq 'docs/scaling.md';
	is(join(q{ }, grep { !link_works($page, $_) } $text =~ /\]\(([^):]+)\)/gx), q{}, "the links of $page lead somewhere");
	is(sql($node, reads_of_panels($text), $database), "t\nt", 'the panels read only their range') if $page eq 'docs/dashboards.md';

	# Its worker holds a slot, and the demo needs one.
	sql($node, "DROP DATABASE $database");
}

my $members = q{SELECT classid, objid FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'windowing')};
is(sql($node, <<"SQL"), q{}, 'every object has a comment');
SELECT pg_describe_object(classid, objid, 0) FROM ($members) m WHERE obj_description(objid, classid::regclass::text) IS NULL
AND NOT EXISTS (SELECT FROM pg_type t LEFT JOIN pg_class c ON c.oid = typrelid WHERE t.oid = objid AND (typcategory = 'A' OR relkind <> 'c'))
SQL

my $reference = slurp_file('docs/reference.md');
my @names = split /\n/x, sql($node, <<"SQL");
CREATE TABLE e (ts timestamptz);
SELECT FROM windowing.create_stream('s', \$\$SELECT window_start FROM e, tumble(ts, '1 hour') GROUP BY 1\$\$, changes => 'retracting');
SELECT unnest(proname::text || proargnames) FROM ($members) m JOIN pg_proc ON oid = objid WHERE obj_description(objid, 'pg_proc') !~ '^(internal|raises)'
UNION SELECT attname FROM pg_attribute WHERE attnum > 0 AND attrelid = ANY ('{windowing.streams,window_summary,s_late,s_changes}'::regclass[])
UNION SELECT name FROM pg_settings WHERE name LIKE 'windowing.%'
SQL
cmp_ok(scalar @names, '>', 80, 'the catalog has names to check');
is(join(q{ }, grep { $_ && $reference !~ /`[^`\n]*\b\Q$_\E\b[^`\n]*`/x } @names), q{}, 'every function, argument, column and setting is in the reference');

my $version = sql($node, q{SELECT extversion FROM pg_extension WHERE extname = 'windowing'});
like(slurp_file('CHANGELOG.md'), qr/\A[^\n]*\n\n\#\#\ \Q$version\E\b/x, 'the changelog starts with this version');
is_deeply([ slurp_file('META.json') =~ /"version":\ "(.*)"/gx ], [ $version, $version, '1.0.0' ], 'META.json agrees with the control file');

local @ENV{qw(PGHOST PGPORT PGUSER PGDATABASE)} = ($node->host, $node->port, sql($node, 'SELECT current_user'), 'postgres');
sql($node, 'DROP EXTENSION windowing CASCADE');
command_like(['tools/demo'], qr/filling.*in\ grace.*It\ counts.*final.*sales_5m_late:\ order\ \d+\ of\ \$250/sx, 'the demo tells its story in a pipe');

SKIP:
{
	skip 'DBD::Pg is not installed', 2 unless eval { require DBD::Pg };
	my $failures = q{INSERT INTO logins SELECT 'admin', '2025-03-01 12:06Z', false FROM generate_series(1, 5)};

	sql($node, slurp_file('examples/login_alert.sql'));
	foreach my $run ([ 0, qr/\A1:\ 5\ failed\ logins\ for\ root\n\d+:\ 5\ failed\ logins\ for\ admin\n\z/x ], [ 1, qr/\A\d+:\ 5\ failed\ logins\ for\ admin\n\z/x ])
	{
		my $output = q{};
		my $consumer = IPC::Run::start([ $^X, 'examples/consumer.pl', $run->[0] ], '>', \$output, IPC::Run::timeout(120));

		$consumer->pump while $output eq q{};
		sql($node, $failures);
		$consumer->pump while $output !~ /admin\n/x;
		$consumer->kill_kill;
		like($output, $run->[1], "the consumer goes on from emission $run->[0]");
	}
}

done_testing();
