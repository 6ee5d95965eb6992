#!/usr/bin/env perl
#
# Streams that release 0.1.0 stored go on after an upgrade in place, and after its dumps
# are restored.  The reference is what that release itself does with the same writes.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Released qw(install_release install_current version_in);
use Windowing qw(start_server sql eventually);

plan skip_all => 'release 0.1.0 cannot be built without the git history' unless $ENV{RELEASE_FILES};

my $version = version_in(q{.});
my $is_newer = $version ne version_in($ENV{RELEASE_FILES});
my $hint = qr/ALTER\ EXTENSION\ windowing\ UPDATE/x;

# A session loads the old library as it writes this.
my $first_writes = q{CALL sell('oslo', '11:00', 1);};

# These are written after the new files are installed and before the update, by a session
# that has the old library and by one that has the new.
my $old_session_writes = q{CALL sell('oslo', '11:08', 2); CALL sell('rome', '09:30', 3);};
my $new_session_writes = q{CALL sell('rome', '11:09', 1); UPDATE sales SET amount = 7 WHERE ts = at('11:05');};

# These come after the update.  Each is followed by a refresh, and a look at every stream.
my @stages = (
	[ 'the queued rows' => q{} ],
	[ 'more rows for open windows' => q{CALL sell('oslo', '11:10', 5); CALL sell(NULL, '10:59', 2); CALL sell('rome', '11:11', 1);} ],
	[ 'late rows' => q{CALL sell('oslo', '10:02', 1); CALL sell('oslo', '10:44', 2); CALL sell('rome', '10:41', 3); CALL sell('rome', NULL, 1);} ],
	[ 'changes to old rows' => <<'SQL' ],
UPDATE sales SET amount = 1, items = 1, weight = 0.25 WHERE ts IN (at('11:03'), at('10:01'));
UPDATE parted SET ts = '2025-01-01 11:12' WHERE ts = '2025-01-01 10:58';
DELETE FROM sales WHERE ts IN (at('11:04'), at('10:25'));
SQL
	[ 'a change to a joined table' => q{UPDATE shops SET region = 'west' WHERE shop = 'oslo';} ],
	[ 'rows that close the windows' => q{CALL sell('oslo', '11:21', 1); CALL sell('rome', '12:45', 2);} ]);

install_release();
my $node = start_server('main', 'max_worker_processes = 16');
my $files = $node->basedir;

# Run the stages, with a function that does their writes.  Returns each stream's lines for each stage.
sub carry_on
{
	my ($database, $write) = @_;
	my %shown;

	$write //= sub { sql($node, shift, $database) };
	foreach my $stage (@stages)
	{
		my ($name, $writes) = @{$stage};

		$write->($writes) if $writes;
		sql($node, 'SET ROLE regress_owner; SELECT refresh_all()', $database);
		foreach (split /\n/x, sql($node, slurp_file('test/include/released_report.sql'), $database))
		{
			my ($stream, $line) = split /[|]/x, $_, 2;
			push @{ $shown{$stream}{$name} }, $line;
		}
	}
	return \%shown;
}

# Test that two runs agree.  For a stream that differs, show the first stage at which it does.
sub same_streams
{
	my ($got, $expected, $name) = @_;

	is_deeply([ sort keys %{$got} ], [ sort keys %{$expected} ], "$name: the same streams");
	foreach my $stream (sort keys %{$expected})
	{
		my $text = sub { my ($run, $stage) = @_; return join "\n", "after $stage:", @{ $run->{$stream}{$stage} // [] } };
		my ($stage) = grep { $text->($got, $_) ne $text->($expected, $_) } map { $_->[0] } @stages;

		$stage //= $stages[-1][0];
		is($text->($got, $stage), $text->($expected, $stage), "$name: $stream");
	}
	return;
}

sub users_objects
{
	my ($database) = @_;
	return sql($node, <<'SQL', $database);
SET ROLE regress_owner;
SELECT busiest_hour(), to_regclass('tumbling_by_count');
SELECT * FROM stream_health ORDER BY name;
SET ROLE regress_reader;
SELECT name FROM windowing.streams;
SELECT count(*) FROM tumbling;
SQL
}

# A function goes by its name, so that a new form of it must have the rights of the old.
sub rights
{
	my ($database) = @_;
	return sql($node, <<'SQL', $database);
SELECT DISTINCT proname, role, has_function_privilege(role, oid, 'EXECUTE')
FROM pg_proc, unnest('{public,regress_owner}'::name[]) role
WHERE pronamespace = 'windowing'::regnamespace AND proname IN ('create_stream', 'refresh', 'repair', 'advance') ORDER BY 1, 2, 3;
SELECT role, privilege, has_table_privilege(role, 'windowing.streams', privilege)
FROM unnest('{public,regress_owner,regress_reader}'::name[]) role, unnest('{SELECT,SELECT WITH GRANT OPTION}'::text[]) privilege ORDER BY 1, 2;
SQL
}

sub outcome
{
	my ($database, $write) = @_;
	return { streams => carry_on($database, $write), objects => users_objects($database), rights => rights($database) };
}

sub same_outcome
{
	my ($got, $expected, $name) = @_;

	same_streams($got->{streams}, $expected->{streams}, $name);
	is($got->{objects}, $expected->{objects}, "$name: the user's objects work");
	is($got->{rights}, $expected->{rights}, "$name: grants are kept");
	return;
}

# Restore a dump with whichever build is installed, make the writes that the other
# databases have had since, and carry on there.
sub outcome_of_restore
{
	my ($format, $build) = @_;
	my @restore = $format eq 'plain' ? qw(psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1 --file) : qw(pg_restore --exit-on-error);

	sql($node, 'CREATE DATABASE restored');
	$node->command_ok([ $restore[0], '--dbname=restored', @restore[ 1 .. $#restore ], "$files/$format" ], "$build restores a $format dump");
	sql($node, $_, 'restored') for $first_writes, $old_session_writes, $new_session_writes;
	my $outcome = outcome('restored');
	sql($node, 'DROP DATABASE restored');
	return $outcome;
}

sub version_of
{
	my ($database) = @_;
	return sql($node, q{SELECT extversion FROM pg_extension WHERE extname = 'windowing'}, $database);
}

# Two databases get the same streams.  Copying one would have its open windows recomputed.
sql($node, 'CREATE ROLE regress_owner; CREATE ROLE regress_reader');
foreach my $database (qw(reference upgraded))
{
	sql($node, "CREATE DATABASE $database OWNER regress_owner");
	sql($node, 'CREATE EXTENSION windowing; ' . slurp_file('test/include/released.sql'), $database);
}
is(version_of('upgraded'), '0.1.0', 'the release has stored the streams');
is(sql($node, q{SELECT name FROM windowing.streams WHERE paused AND pending_rows = 0}, 'upgraded'), 'chained', 'rows are queued for each source');
is(sql($node, q{SELECT count(*), bool_and(is_final) FROM tumbling WHERE window_start < (SELECT min(ts) FROM sales) - interval '1 hour'}, 'upgraded'),
	'3|t', 'some final windows have lost their rows');

# Find what the release does, both where it stored the streams and after a restore.
my @formats = qw(plain custom);
$node->command_ok([ 'pg_dump', "--format=$_", "--file=$files/$_", 'reference' ], "the release makes a $_ dump") for @formats;
my %expected = map { $_ => outcome_of_restore($_, 'the release') } @formats;
sql($node, $_, 'reference') for $first_writes, $old_session_writes, $new_session_writes;
$expected{in_place} = outcome('reference');
sql($node, 'DROP DATABASE reference');

# The release recomputes open windows after a restore, which changes what some streams emit.
# This build keeps their state, so they must go on as if there had been no restore.  The
# exception reads an enum: the rows that the release queued for it mean nothing in another
# database, so a late one among them goes unrecorded with either build.
$_->{streams} = { %{ $expected{in_place}{streams} }, hopping => $_->{streams}{hopping} } for @expected{@formats};

my $reference = join "\n", map { @{$_} } map { values %{$_} } values %{ $expected{in_place}{streams} };
like($reference, qr/"$_"/x, "the reference has a record of type $_") for qw(early on_time late retraction closed partly_late no_time UPDATE DELETE);
unlike($reference, qr/"failing"|^repeated/mx, 'and nothing has gone wrong in it');

# More streams than one transaction has locks for.
sql($node, 'CREATE DATABASE many');
sql($node, <<'SQL', 'many');
CREATE EXTENSION windowing;
CREATE TABLE e (ts timestamptz);
SELECT format('SELECT windowing.create_stream(%L, %L, paused => true)', 's' || i, $$SELECT window_start, count(*) FROM e, tumble(ts, '1 hour') GROUP BY 1$$)
FROM generate_series(1, 150) i \gexec
INSERT INTO e VALUES ('2025-01-01Z');
SQL

# Streams whose sources no longer have all the rows that they count.
sql($node, 'CREATE DATABASE purged');
sql($node, 'CREATE EXTENSION windowing; ' . slurp_file('test/include/released_purges.sql'), 'purged');
is(sql($node, 'SELECT (SELECT count(*) FROM readings), count, is_final FROM monthly_int', 'purged'), '3|6|f', 'an open month has lost half its rows');
$node->command_ok([ 'pg_dump', '--format=custom', "--file=$files/purged", 'purged' ], 'the release dumps it');

# Install the new files under a session and a worker that have loaded the old library.
my $worker = q{(SELECT worker_pid FROM windowing.streams WHERE name = 'live')};
my $old_session = $node->background_psql('upgraded', timeout => 3600);
$old_session->query_safe($first_writes);
eventually($node, "SELECT $worker IS NOT NULL", 'the old worker is running', 'upgraded');
my $old_worker = sql($node, "SELECT $worker", 'upgraded');
install_current();

is($old_session->query_safe("$old_session_writes SELECT 'done';"), 'done', 'an old session can write before the update');
is($node->psql('upgraded', $new_session_writes), 0, 'so can a new one');
SKIP:
{
	skip 'this build has the version of the release', 3 unless $is_newer;

	like(sql($node, q{SELECT last_error FROM windowing.streams WHERE name = 'live'}, 'upgraded'), $hint, 'the status asks for the update');
	my ($status, undef, $error) = $node->psql('upgraded', q{SELECT windowing.refresh('tumbling')});
	isnt($status, 0, 'a refresh fails');
	like($error, qr/^HINT:.*$hint/mx, 'and asks for it too');
}

sql($node, 'ALTER EXTENSION windowing UPDATE', 'upgraded');
is(version_of('upgraded'), $version, "the extension is at $version");
SKIP:
{
	skip 'this build has the version of the release', 2 unless $is_newer;

	eventually($node, "SELECT $worker <> $old_worker", 'a new worker takes over', 'upgraded');
	eventually($node, "SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $old_worker", 'and the old one has gone');
}

# The old session and new ones take turns to write, starting with the old.
my $turn = 0;
my $in_turns = sub { my ($writes) = @_; return $turn++ % 2 ? sql($node, $writes, 'upgraded') : $old_session->query_safe($writes) };
same_outcome(outcome('upgraded', $in_turns), $expected{in_place}, 'in place');

$old_session->query_safe(q{CALL sell('bern', '12:46', 1);});
eventually($node, q{SELECT count(*) = 1 FROM live WHERE shop = 'bern'}, 'the worker takes rows from the old session', 'upgraded');
$old_session->quit;

$node->restart;
sql($node, q{CALL sell('bern', '12:47', 1)}, 'upgraded');
eventually($node, q{SELECT total = 2 FROM live WHERE shop = 'bern'}, 'and goes on after a restart', 'upgraded');

# An update that is waiting for a reader of a stream holds up no writer, not even that one.
my $reader = $node->background_psql('many');
my $updater = $node->background_psql('many');
$reader->query_safe('BEGIN; TABLE s2;');
$updater->query_until(qr/started/x, "\\echo started\nALTER EXTENSION windowing UPDATE;\n");
eventually($node, q{SELECT count(*) = 1 FROM pg_locks WHERE relation = 's2'::regclass AND NOT granted}, 'the update waits for a reader', 'many');
$reader->query_safe(q{INSERT INTO e VALUES ('2025-01-01Z'); COMMIT;});
is($updater->query_safe(q{SELECT extversion FROM pg_extension WHERE extname = 'windowing'}), $version, 'and ends after that has written');
$_->quit for $reader, $updater;
eventually($node, 'SELECT count(*) = 0 FROM windowing.progress', 'the worker converts the streams that the update left', 'many');
is(sql($node, q{SELECT count(*) FROM windowing.streams WHERE paused AND pending_rows = 2}, 'many'), 150, 'each as it was');

same_outcome(outcome_of_restore($_, 'this build'), $expected{$_}, "from a $_ dump") for @formats;

# The release would lose purged rows in what follows, so the figures are worked out by hand.
sub purged_rows_still_count
{
	my ($database) = @_;
	my @monthly = qw(monthly_int monthly_numeric monthly_float);
	my $late = q{SELECT operation, extract(day FROM event_time), reason FROM %s_late ORDER BY event_time, late_id};

	# Each change comes with January's count, sum, minimum, maximum, average and finality after it.
	my @changes = (
		[ q{}, '6|240|10|90|40.00|f', 'purged rows count' ],
		[ 'CALL add_reading(7, january(23), 75)', '7|315|10|90|45.00|f', 'and do after an insert' ],
		[ 'CALL add_reading(8, january(2), 45)', '8|360|10|90|45.00|f', 'and after one for a day that has gone' ],
		[ 'CALL correct_reading(4, 48)', '8|368|10|90|46.00|f', 'and after an update' ],
		[ 'DELETE FROM readings WHERE id = 5', '7|348|10|90|49.71|f', 'and after a delete' ],
		[ 'CALL correct_reading(6, 60)', '7|348|10|90|49.71|f', 'the maximum cannot be lowered without them' ],
		[ 'CALL add_reading(9, january(24), 4)', '8|352|4|90|44.00|f', 'new rows still count after that' ],
		[ q{CALL add_reading(10, '2025-02-02Z', 1)}, '8|352|4|90|44.00|t', 'the month turns final with all its rows' ],
		[ 'CALL add_reading(11, january(25), 1)', '8|352|4|90|44.00|t', 'a late row does not repair it from what is left' ]);

	foreach my $case (@changes)
	{
		my ($change, $figures, $name) = @{$case};

		sql($node, "$change; CALL refresh_all()", $database);
		is(sql($node, "SELECT count, sum, min, max, round(avg::numeric, 2), is_final FROM $_ WHERE window_start < january(1)", $database),
			$figures, "$database, $_: $name") for @monthly;
	}
	is(sql($node, sprintf($late, $_), $database), "UPDATE|22|purged\nINSERT|25|purged", "$database, $_: what was left out is in the late table") for @monthly;

	is(sql($node, <<'SQL', $database), "1|2|3\n2|2|7\n3|2|60\n4|2|16", "$database: late changes repair only the final day that has all its rows");
INSERT INTO payments SELECT 6 + day, january(day), 10 FROM generate_series(1, 4) day;
CALL refresh_all();
UPDATE payments SET amount = 10 * amount WHERE id IN (4, 5);
CALL refresh_all();
SELECT extract(day FROM window_start), count, sum FROM daily ORDER BY 1;
SQL
	is(sql($node, sprintf($late, 'daily'), $database), "INSERT|1|purged\nINSERT|2|purged\nUPDATE|2|purged", "$database: the others are in the late table");
	is(sql($node, q{SELECT event_time AT TIME ZONE 'Asia/Tokyo' FROM local_hours_late}, $database), '2025-01-01 10:30:00', "$database: a local time is corrected");
	return;
}

sql($node, 'ALTER EXTENSION windowing UPDATE', 'purged');
purged_rows_still_count('purged');

sql($node, 'CREATE DATABASE purged_and_restored');
$node->command_ok([ 'pg_restore', '--exit-on-error', '--dbname=purged_and_restored', "$files/purged" ], 'this build restores streams with purged rows');
purged_rows_still_count('purged_and_restored');

done_testing();
