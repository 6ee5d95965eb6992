#!/usr/bin/env perl
#
# A crash empties an unlogged source, or an unlogged partition of one.  The rows that it
# had are purged, so they go on counting in open and final windows.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql);

my $node = start_server('main');
my @sources = qw(plain parted);

# Only the first partition is logged.  Its rows are in a window of their own.
sql($node, <<'SQL');
CREATE FUNCTION at(time) RETURNS timestamptz IMMUTABLE RETURN (date '2025-01-01' + $1) AT TIME ZONE 'UTC';
CREATE UNLOGGED TABLE plain (ts timestamptz, amount int);
CREATE TABLE parted (LIKE plain) PARTITION BY RANGE (ts);
CREATE TABLE parted_logged PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (at('08:00'));
CREATE UNLOGGED TABLE parted_unlogged PARTITION OF parted FOR VALUES FROM (at('08:00')) TO (MAXVALUE);
SQL
sql($node, <<"SQL") for @sources;
SELECT windowing.refresh(windowing.create_stream('${_}_hourly', \$\$
    SELECT window_start, count(*), sum(amount), max(amount), count(DISTINCT amount) AS amounts
    FROM $_, tumble(ts, '1 hour') GROUP BY 1\$\$, on_late => 'repair', paused => true));
SQL

# Make a change to the table that SOURCE stands for, and return its stream's windows.
sub windows_after
{
	my ($source, $change) = @_;

	sql($node, ($change =~ s/SOURCE/$source/grx) . "; SELECT windowing.refresh('${source}_hourly')");
	return sql($node, "SELECT to_char(window_start, 'HH24:MI'), count, sum, max, amounts, is_final FROM ${source}_hourly WHERE window_start >= at('08:00') ORDER BY 1");
}

sub is_after
{
	my ($change, $windows, $name) = @_;

	is(windows_after($_, $change), join("\n", @{$windows}), "$_: $name") for @sources;
	return;
}

sub crash
{
	$node->stop('immediate');
	$node->start;
	is(sql($node, 'SELECT (SELECT count(*) FROM plain), (SELECT count(*) FROM parted_unlogged)'), '0|0', 'a crash empties the unlogged tables');
	return;
}

my $final = '09:00|2|30|20|2|t';
is_after(q{INSERT INTO SOURCE VALUES (at('07:00'), 1), (at('09:00'), 10), (at('09:30'), 20), (at('10:00'), 1), (at('10:10'), 2), (at('10:20'), 5)},
	[ $final, '10:00|3|8|5|3|f' ], 'one window is final and one is open');

# The first step after the crash finds a source that has rows again.
crash();
is_after(q{INSERT INTO SOURCE VALUES (at('10:21'), 2), (at('10:22'), 3)}, [ $final, '10:00|5|13|5|4|f' ], 'new rows add to the lost ones');
is_after(q{UPDATE SOURCE SET amount = 4 WHERE ts = at('10:21')}, [ $final, '10:00|5|15|5|5|f' ], 'an update keeps the lost rows');
is_after(q{DELETE FROM SOURCE WHERE ts = at('10:22')}, [ $final, '10:00|4|12|5|4|f' ], 'so does a delete');
is_after(q{INSERT INTO SOURCE VALUES (at('09:45'), 7)}, [ $final, '10:00|4|12|5|4|f' ], 'a late row does not repair a window from what is left');
is_after(q{INSERT INTO SOURCE VALUES (at('10:23'), 9)}, [ $final, '10:00|5|21|9|5|f' ], 'a new row can raise the maximum');
is_after(q{UPDATE SOURCE SET amount = 0 WHERE ts = at('10:23')}, [ $final, '10:00|5|21|9|5|f' ], 'lowering it again would need the lost rows');

is(windows_after('parted', q{INSERT INTO parted VALUES (at('07:30'), 2)}), "$final\n10:00|5|21|9|5|f", 'a late row for the logged partition harms no other window');
is(sql($node, q{SELECT count, sum FROM parted_hourly WHERE window_start = at('07:00')}), '2|3', 'and repairs its own');

# This time a row is still queued at the crash, and the first step finds no rows in the source.
sql($node, "INSERT INTO $_ VALUES (at('10:24'), 6)") for @sources;
crash();
is_after('SELECT', [ $final, '10:00|6|27|9|6|f' ], 'a queued row counts though the source has lost it');
is_after(q{INSERT INTO SOURCE VALUES (at('11:30'), 1)}, [ $final, '10:00|6|27|9|6|t', '11:00|1|1|1|1|f' ], 'the window turns final with all its rows');
is_after(q{INSERT INTO SOURCE VALUES (at('10:25'), 8)}, [ $final, '10:00|6|27|9|6|t', '11:00|1|1|1|1|f' ], 'and a late row leaves it so');

is(sql($node, "SELECT operation, to_char(event_time, 'HH24:MI'), reason FROM ${_}_hourly_late ORDER BY late_id"),
	"INSERT|09:45|purged\nUPDATE|10:23|purged\nINSERT|10:25|purged", "$_: the changes that were left out are in the late table") for @sources;

my (undef, undef, $error) = $node->psql('postgres', 'ALTER TABLE plain_hourly SET UNLOGGED');
like($error, qr/of\ a\ stream\ cannot\ be\ unlogged/x, "a stream's own table cannot be made unlogged");

# Let three billion transactions pass, with the freezing that a server would do meanwhile.
sql($node, 'ALTER DATABASE template0 ALLOW_CONNECTIONS true');
foreach my $next_xid (3 * 2**29, 6 * 2**29)
{
	sql($node, 'VACUUM FREEZE', $_) for qw(postgres template0 template1);
	$node->stop;
	system_or_bail('pg_resetwal', '--next-transaction-id', $next_xid, $node->data_dir);
	$node->start;
	windows_after('parted', 'SELECT');
}
windows_after('parted', 'VACUUM FULL parted_logged');
windows_after('parted', q{INSERT INTO parted VALUES (at('07:40'), 4)});
is(sql($node, q{SELECT count, sum FROM parted_hourly WHERE window_start = at('07:00')}), '3|7', 'VACUUM FULL of rows from before a wraparound is no purge');

done_testing();
