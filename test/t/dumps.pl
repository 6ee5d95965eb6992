#!/usr/bin/env perl
#
# Dumps that are partial, made by an ordinary role, or restored somewhere different.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql);

my $node = start_server('main');
my $file = $node->basedir . '/dump.sql';
my $hours = q{$$SELECT window_start, count(*) FROM e, tumble(ts, '1 hour') GROUP BY 1$$};

sub new_database
{
	my ($name, $options) = @_;
	sql($node, "DROP DATABASE IF EXISTS $name WITH (FORCE); CREATE DATABASE $name " . ($options // q{}));
	return;
}

# Dump a database into another that exists.  The role is the same for both halves.
sub copy
{
	my ($from, $to, $role, @options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
	$node->command_ok([ 'pg_dump', "--username=$role", "--file=$file", @options, $from ], "$from is dumped @options");

	# A new database has this schema already.
	my $script = slurp_file($file) =~ s/^CREATE\ SCHEMA\ public;$//mrx;
	unlink $file;
	append_to_file($file, $script);
	$node->command_ok([ 'psql', '--no-psqlrc', '--quiet', '--set=ON_ERROR_STOP=1', "--username=$role", "--file=$file", $to ], 'and restored');
	return;
}

my $superuser = sql($node, 'SELECT current_user');

# January's rows are purged, so only the stream knows its count.  One row of February is queued.
sql($node, 'CREATE ROLE tenant LOGIN');
new_database('owned', 'OWNER tenant');
sql($node, 'CREATE EXTENSION windowing', 'owned');
$node->command_ok([ 'pg_dump', '--username=tenant', "--file=$file", 'owned' ], 'the owner can dump a database that merely has the extension');
sql($node, <<"SQL", 'owned');
SET ROLE tenant;
CREATE TABLE e (ts timestamptz);
SELECT windowing.create_stream('s', $hours, paused => true);
CREATE SCHEMA scratch;
CREATE TABLE scratch.e (ts timestamptz);
SET search_path = scratch, public;
SELECT windowing.create_stream('s', $hours, paused => true);
RESET search_path;
INSERT INTO e VALUES ('2025-01-01 10:00Z'), ('2025-01-01 10:01Z'), ('2025-02-01 10:00Z');
SELECT windowing.refresh('s');
DELETE FROM e WHERE ts < '2025-01-15Z';
SELECT windowing.refresh('s');
INSERT INTO e VALUES ('2025-02-01 10:01Z');
SQL

my @dumps = (
	[ 'tenant', '--no-comments' ],
	[ $superuser, '--exclude-schema=scratch' ],
	[ 'tenant', '--table=public.e', '--table=public.s*' ],
	[ $superuser, '--schema=public' ],
	[ $superuser, '--exclude-table=*_windowing_*' ],
	[ $superuser, '--exclude-table-data=*_windowing_*' ],
	[ $superuser, '--exclude-table-data=*_windowing_state' ],
	[ $superuser, '--exclude-table-data=*_windowing_queue' ]);
foreach my $dump (@dumps)
{
	new_database('part', 'OWNER tenant');
	sql($node, 'CREATE EXTENSION windowing', 'part');
	copy('owned', 'part', @{$dump});
	is( sql($node, q{INSERT INTO e VALUES ('2025-02-01 10:02Z'); SELECT windowing.refresh('s'); SELECT window_start::date, count, is_final FROM s ORDER BY 1}, 'part'),
		"\n2025-01-01|2|t\n2025-02-01|3|f", 'the stream keeps its history and goes on');
}

# A stream's other tables take a new owner only at its next step.
sql($node, 'ALTER TABLE s OWNER TO CURRENT_USER', 'owned');
new_database('part');
copy('owned', 'part', $superuser);
sql($node, 'ALTER TABLE s_late OWNER TO CURRENT_USER', 'part');
my (undef, undef, $error) = $node->psql('part', q{SELECT windowing.refresh('s')});
like($error, qr/s_windowing_progress\ and\ stream\ "s"\ have\ different\ owners/x, 'bookkeeping that has the old owner is not passed over');
sql($node, "ALTER TABLE s_windowing_$_ OWNER TO CURRENT_USER", 'part') for qw(progress queue state);
is(sql($node, q{SELECT windowing.refresh('s'); SELECT paused, rows_in FROM windowing.streams WHERE name = 's'}, 'part'), "\nt|4", 'and is used once it has the new');

# The source's rows may be left out of a dump, or have gone just before it.  No later change takes them from a window.
new_database('windows_only');
sql($node, <<'SQL', 'windows_only');
CREATE EXTENSION windowing;
CREATE TABLE e (ts timestamptz, v int) PARTITION BY RANGE (ts);
CREATE TABLE first PARTITION OF e FOR VALUES FROM ('2025-01-01Z') TO ('2025-01-02Z');
CREATE TABLE rest PARTITION OF e DEFAULT;
INSERT INTO e VALUES ('2025-01-01Z', 10), ('2025-01-02Z', 20), ('2025-01-09Z', 30);
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT window_start, sum(v) FROM e, tumble(ts, '1 day') GROUP BY 1$$, on_late => 'repair', paused => true));
TRUNCATE first;
INSERT INTO e VALUES ('2025-01-01Z', 2);
VACUUM FULL rest;
SQL
my $after_late_rows = <<'SQL';
INSERT INTO e VALUES ('2025-01-01Z', 1), ('2025-01-02Z', 1), ('2025-01-09Z', 1);
SELECT windowing.refresh('s');
SELECT array_agg(sum ORDER BY window_start), (SELECT count(*) FROM s_late WHERE reason = 'purged') FROM s;
SQL
new_database('part');
copy('windows_only', 'part', $superuser);
is(sql($node, $after_late_rows, 'part'), "\n{10,21,31}|2", 'a partition that was truncated and written to before the dump still counts');
new_database('part');
copy('windows_only', 'part', $superuser, '--exclude-table-data=rest');
is(sql($node, $after_late_rows, 'part'), "\n{10,20,31}|3", 'and so does a source that was left out of it');

# What stddev() serializes cannot be checked, so only a superuser can vouch for it.
new_database('spread', 'OWNER tenant');
sql($node, <<'SQL', 'spread');
CREATE EXTENSION windowing;
SET ROLE tenant;
CREATE TABLE e (ts timestamptz, v numeric) PARTITION BY LIST (v);
CREATE TABLE ones PARTITION OF e FOR VALUES IN (1);
CREATE TABLE rest PARTITION OF e DEFAULT;
INSERT INTO e VALUES ('2025-01-01Z', 1), ('2025-01-01Z', 3);
SELECT windowing.refresh(windowing.create_stream('s', $$SELECT window_start, count(*), stddev(v) FROM e, tumble(ts, '1 day') GROUP BY 1$$, paused => true));
DROP TABLE ones;
SQL
foreach my $case ([ $superuser, '3|0', 'goes on' ], [ 'tenant', '2|1', 'keeps its figures, and records new rows' ])
{
	my ($role, $expected, $outcome) = @{$case};

	new_database('part', 'OWNER tenant');
	sql($node, 'CREATE EXTENSION windowing', 'part');
	copy('spread', 'part', $role, '--schema=public');
	is(sql($node, q{INSERT INTO e VALUES ('2025-01-01Z', 5); SELECT windowing.refresh('s'); SELECT count, (SELECT count(*) FROM s_late) FROM s}, 'part'),
		"\n$expected", "restored by $role, a window with purged rows and a serialized state $outcome");
}

# A rule has two relations of its own, called old and new.
new_database('aliases');
sql($node, <<'SQL', 'aliases');
CREATE EXTENSION windowing;
CREATE TABLE old (ts timestamptz, k int);
CREATE TABLE price AS SELECT 1 AS k, 5 AS p;
SELECT windowing.create_stream('s', $$SELECT window_start, sum(new.p) FROM old JOIN price new USING (k), tumble(old.ts, '1 hour') GROUP BY 1$$, paused => true);
SQL
new_database('renamed');
copy('aliases', 'renamed', $superuser);
is(sql($node, q{INSERT INTO old VALUES (now(), 1); SELECT windowing.refresh('s'); SELECT sum FROM s}, 'renamed'), "\n5", 'a query may use the names old and new');

# A child's inherited columns come first in a restore, whatever their order was.
new_database('inherited');
sql($node, <<'SQL', 'inherited');
CREATE EXTENSION windowing;
CREATE TABLE parent ();
CREATE TABLE e (k int) INHERITS (parent);
ALTER TABLE parent ADD v int;
SELECT windowing.create_stream('s', $$SELECT k, window_start, sum(v) FROM e, tumble(now(), '1000 years') GROUP BY 1, 2$$, paused => true);
INSERT INTO e (k, v) VALUES (1, 500);
SQL
new_database('reordered');
copy('inherited', 'reordered', $superuser);
is(sql($node, q{SELECT windowing.refresh('s'); SELECT k, sum FROM s}, 'reordered'), "\n1|500", 'queued rows are read by the names of their columns');

# Queued rows and open windows are text in a dump, and so are converted.
new_database('latin', q{TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'});
sql($node, <<'SQL', 'latin');
CREATE EXTENSION windowing;
CREATE TABLE e (ts timestamptz, k text);
SELECT windowing.create_stream('s', $$SELECT k, window_start, count(*) FROM e, tumble(ts, '1 hour') GROUP BY 1, 2$$, paused => true);
SELECT windowing.create_stream('p', $$SELECT k, window_start, count(*) FROM e, tumble(now(), '1000 years') GROUP BY 1, 2$$, paused => true);
SELECT windowing.advance('s', '2025-01-02Z');
INSERT INTO e VALUES ('2025-01-03 10:00Z', 'caf' || chr(233));
SELECT windowing.refresh('p');
INSERT INTO e VALUES ('2025-01-01 10:00Z', 'caf' || chr(233));
SQL
new_database('unicode', q{TEMPLATE template0 ENCODING UTF8 LOCALE 'C'});
copy('latin', 'unicode', $superuser);
is(sql($node, <<'SQL', 'unicode'), "|\nt|1\nt|2\nt", 'text is converted to the new encoding');
SELECT windowing.refresh('s'), windowing.refresh('p');
SELECT k = 'caf' || chr(233), count FROM s;
SELECT k = 'caf' || chr(233), count FROM p;
SELECT data->>'k' = 'caf' || chr(233) FROM s_late;
SQL

# Schema tools turn this setting off, as a restore does.
new_database('again', q{TEMPLATE template0 ENCODING UTF8 LOCALE 'C'});
copy('unicode', 'again', $superuser);
is(sql($node, <<'SQL', 'again'), "\n102", 'a session that does not check function bodies is not taken for a restore');
SET check_function_bodies = off;
INSERT INTO e (k) SELECT 'more' FROM generate_series(1, 100);
SELECT windowing.refresh('p');
SELECT sum(count) FROM p;
SQL

done_testing();
