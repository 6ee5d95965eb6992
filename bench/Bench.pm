# Timing statements, and printing the rows of the results table.
package Bench;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use IPC::Run qw(run start);
use List::Util qw(max min);
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw(sql timed best duckdb has_duckdb has_extension same report speedup slowdown median milliseconds read_file time_and_memory);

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

sub median
{
	my (@values) = @_;
	return (sort { $a <=> $b } @values)[ @values / 2 ];
}

sub read_file
{
	my ($name) = @_;
	open my $file, '<', $name or return q{};
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text // q{};
}

# The time of a statement with work_mem = 4MB, and the most private memory that it took, in MB.
sub time_and_memory
{
	my ($statement) = @_;
	my ($output, $peak) = (q{}, 0);
	my $psql = start([ 'psql', '-XAtq', '-c', q{SET work_mem = '4MB'; SELECT pg_backend_pid()}, '-c', '\timing on', '-c', $statement ], '>', \$output);

	$psql->pump until $output =~ /^(\d+)\n/x;
	my ($pid) = $output =~ /^(\d+)/x;
	while (my ($kb) = read_file("/proc/$pid/status") =~ /RssAnon:\s*(\d+)/x)
	{
		$peak = max($peak, $kb / 1024);
		sleep 0.01;
	}
	$psql->finish or croak "failed: $statement";
	return (($output =~ /Time:\ ([\d.]+)/x)[0], $peak, $output =~ /^(.*[|].*)$/mx);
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
	my ($work, $against, $times, %peers) = @_;
	my ($ours, $theirs) = @{$times};

	return report($work, milliseconds($ours), "$against, " . milliseconds($theirs), sprintf($theirs < 2 * $ours ? '%.2fx the speed' : '%.1fx faster', $theirs / $ours),
		join ', ', map { sprintf '%s %.1fx', $_, $theirs / $peers{$_} } sort keys %peers);
}

# A row for work that should take little longer than a baseline.  Each of "peers" is a finished remark.
sub slowdown
{
	my ($work, $against, $times, @peers) = @_;
	my ($ours, $theirs) = @{$times};

	return report($work, milliseconds($ours), "$against, " . milliseconds($theirs), sprintf('%.2fx the time', $ours / $theirs), join ', ', @peers);
}

1;
