# What a stream costs on Citus, with all its nodes on this machine.
package Cluster;

use strict;
use warnings;

use Carp qw(croak);
use IO::Socket::INET;
use IPC::Run qw(run);

use Bench qw(sql best has_extension same report slowdown milliseconds);
use Streams;

my $SOURCE = q{DROP TABLE IF EXISTS result, source; CREATE TABLE source (ts timestamptz NOT NULL, k int, v float8); CREATE INDEX ON source (ts);
               SELECT create_distributed_table('source', 'k', shard_count => 8);};
my $STREAM = q{SELECT windowing.create_stream('result', $$SELECT k, window_start, count(*) AS n, sum(v) AS total FROM source, tumble(ts, '1 minute') GROUP BY 1, 2$$%s);
               SELECT windowing.refresh('result');};

# Returns its port.
sub start_node
{
	my ($name) = @_;
	my $port = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)->sockport;
	my $output;

	run([ qw(initdb --no-sync --auth=trust --username), $ENV{PGUSER}, $name ], '>&', \$output) or croak $output;
	Streams::write_file("$name/postgresql.auto.conf", <<"END");
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
shared_preload_libraries = 'citus, windowing'
shared_buffers = 512MB
work_mem = 64MB
jit = off
citus.enable_statistics_collection = off
citus.node_conninfo = 'sslmode=disable'
END
	run([ qw(pg_ctl start --silent --log), "$name.log", '--pgdata', $name ]) or croak "$name did not start";
	local @ENV{qw(PGHOST PGPORT)} = ('127.0.0.1', $port);
	sql('CREATE EXTENSION citus');
	return $port;
}

# The sum of the times of all the shards' steps over 1M new rows.
sub time_steps
{
	sql($SOURCE . sprintf($STREAM, ', paused => true')
		  . q{INSERT INTO source SELECT timestamptz '2025-01-01' + i * interval '3600 us', i % 100, i % 7 FROM generate_series(1, 1000000) i});
	my $time = sql(<<'SQL');
SELECT FROM run_command_on_shards('result', $$SELECT windowing.refresh('%s')$$, parallel => false);
SELECT sum(last_step_time) / 1000.0 FROM result_windowing_progress;
SQL

	same('steps on Citus', sql('SELECT sum(n), sum(total) FROM result'), sql('SELECT count(*), sum(v) FROM source'));
	return $time;
}

sub writers
{
	my @keepers = map { [ undef, 'postgres', $_ ] } $SOURCE, $SOURCE . sprintf $STREAM, q{};

	Streams::write_file('insert.sql', "\\set k random(0, 99)\nINSERT INTO source VALUES (now(), :k, 1);\n");
	my ($plain, $streamed) = best(3, sub { Streams::time_inserts($keepers[0], 'on') }, sub { Streams::time_inserts($keepers[1], 'on') });
	report('one-row inserts', sprintf('%.0f a second', 1000 / $streamed), sprintf('no stream, %.0f', 1000 / $plain), sprintf('%.2fx the rate', $plain / $streamed), q{});

	($plain, $streamed) = best(3, sub { Streams::time_copy($keepers[0]) }, sub { Streams::time_copy($keepers[1]) });
	slowdown('`COPY` of 1M rows', 'no stream', [ $streamed, $plain ]);

	foreach my $case ([ 'one shard', '(now(), probe, 1)' ], [ 'a two-phase commit', join ', ', '(now(), probe, 1)', map { "(now(), $_, 1)" } 1 .. 8 ])
	{
		sql($keepers[1][2]);
		my ($median, $p99) = Streams::probe('probe = 1299', q{}, $case->[1]);
		report("commit to visible, $case->[0]", 'p99 ' . milliseconds($p99), q{}, 'median ' . milliseconds($median), q{});
	}
	return;
}

sub measure
{
	my ($coordinator, @workers) = @_;
	my @times;

	local @ENV{qw(PGHOST PGPORT)} = ('127.0.0.1', $coordinator);
	sql("SELECT citus_set_coordinator_host('127.0.0.1', $coordinator); CREATE EXTENSION windowing");
	foreach my $count (1 .. @workers)
	{
		sql("SELECT citus_add_node('127.0.0.1', $workers[$count - 1])");
		next if $count == 3;
		push @times, best(3, \&time_steps);
		slowdown("all steps over 1M rows, on $count workers", 'on one', [ @times[ -1, 0 ] ]) if $count > 1;
		writers() if $count == 2;
	}
	return;
}

sub citus
{
	return unless has_extension('citus');
	my @names = map { "node_$_" } 0 .. 4;

	sql(q{\copy (SELECT * FROM events LIMIT 1000000) TO 'rows.csv' CSV});
	my $finished = eval { measure(map { start_node($_) } @names); 1 };
	my $error = $@;

	run([ qw(pg_ctl stop --silent --mode=immediate --pgdata), $_ ]) for grep { -e "$_/postmaster.pid" } @names;
	return $finished || croak $error;
}

1;
