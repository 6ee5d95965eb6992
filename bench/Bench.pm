# Timing statements, and printing the rows of the results table.
package Bench;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use IPC::Run qw(run);
use List::Util qw(min);

our @EXPORT_OK = qw(sql timed best duckdb has_duckdb has_extension same report speedup milliseconds);

sub sql
{
	my ($text, $database) = @_;
	my $output;

	run([ 'psql', '-XAtq', '--set=ON_ERROR_STOP=1', $database // 'postgres' ], \"SET client_min_messages = error;\n$text", \$output) or croak "failed: $text";
	chomp $output;
	return $output;
}

# Run a statement some times in one session.  Returns its least time in ms, and its last output.
sub timed
{
	my ($statement, %how) = @_;
	my $once = ($how{before} // q{}) . "\n\\timing on\n\\echo START\n$statement;\n\\timing off\n";
	my $output = sql(($how{setup} // q{}) . "\n" . $once x ($how{runs} // 1), $how{database});
	my @times = $output =~ /^Time:\ ([\d.]+)\ ms/gmx;
	my ($answer) = $output =~ /.*START\n(.*?)\n?Time:/sx;

	return (min(@times), $answer);
}

# The least time of each of some measurements, which take turns so that noise hits them alike.
sub best
{
	my ($rounds, @measurements) = @_;
	my @least;

	for (1 .. $rounds)
	{
		$least[$_] = min(grep { defined } $least[$_], ($measurements[$_]->())[0]) for 0 .. $#measurements;
	}
	return @least;
}

sub has_duckdb
{
	return scalar grep { -x "$_/duckdb" } split /:/x, $ENV{PATH};
}

# As timed(), on one thread, in the database file "duck".
sub duckdb
{
	my ($statement, $runs) = @_;
	my $output;

	run([ 'duckdb', '-batch', '-bail', '-list', '-noheader', 'duck' ], \("SET threads = 1;\n.timer on\n" . "$statement;\n" x $runs), \$output) or croak "failed: $statement";
	my @seconds = $output =~ /real\ ([\d.]+)/gx;
	return (1000 * min(@seconds), $output =~ /^(.*[|].*)$/mx);
}

sub has_extension
{
	my ($name) = @_;
	return sql("SELECT count(*) FROM pg_available_extensions WHERE name = '$name'") > 0;
}

# Stop unless two rows of numbers agree to nine digits.
sub same
{
	my ($work, $one, $other) = @_;
	my @one = split /[|]/x, $one;
	my @other = split /[|]/x, $other;

	croak "$work: answers differ: $one and $other" if !@one || @one != @other || grep { abs($one[$_] - $other[$_]) > 1e-9 * abs $one[$_] } 0 .. $#one;
	return;
}

sub milliseconds
{
	my ($time) = @_;
	return sprintf $time < 10 ? '%.2f ms' : '%.0f ms', $time;
}

sub report
{
	my (@cells) = @_;
	print '| ', join(' | ', @cells), " |\n";
	return;
}

# A row for work that should be some times faster than a baseline.  Peers map names to times.
sub speedup
{
	my ($work, $against, $target, $times, %peers) = @_;
	my ($ours, $theirs) = @{$times};

	return report($work, milliseconds($ours), "$against, " . milliseconds($theirs), sprintf('%.1fx faster', $theirs / $ours),
		$target ? "${target}x" . ($theirs / $ours < $target ? ', missed' : q{}) : q{},
		join ', ', map { sprintf '%s %.1fx', $_, $theirs / $peers{$_} } sort keys %peers);
}

1;
