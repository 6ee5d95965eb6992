#!/usr/bin/env perl
#
# Workers after the first: when they come, when they leave, and doing without them.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use Windowing qw(start_server sql eventually slow_down workers);

my $node = start_server('main', "max_worker_processes = 8\nmax_logical_replication_workers = 0");
my $workers = workers();
my $stalled = q{(SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database())};

# Each stream counts the rows of a table of its own.
sub make_stream
{
	my ($name, $database) = @_;
	return sql($node, <<"SQL", $database);
CREATE TABLE ${name}_events (ts timestamptz DEFAULT '2025-01-01');
SELECT windowing.refresh(windowing.create_stream('$name', \$\$SELECT window_start, count(*) FROM ${name}_events, tumble(ts, '1 day') GROUP BY 1\$\$));
SQL
}

sub keeps_up
{
	my ($name, $why, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)

	sql($node, "INSERT INTO ${name}_events DEFAULT VALUES", $database);
	return eventually($node, "SELECT count = (SELECT count(*) FROM ${name}_events) FROM $name", $why, $database);
}

# Begin a step that does not end by itself.
sub stall
{
	my ($name, $database) = @_;
	my $before = sql($node, "SELECT $stalled", $database);

	slow_down($node, $name, 3600, $database);
	sql($node, "INSERT INTO ${name}_events DEFAULT VALUES", $database);
	return eventually($node, "SELECT $stalled > $before", "$name stalls a worker", $database);
}

# The lock that a cancelled step gives up goes to DROP TRIGGER, which has waited for it.
sub unstall
{
	my ($name) = @_;
	my $session = $node->background_psql('postgres');

	$session->query_until(qr/sent/x, "\\echo sent\nDROP TRIGGER dawdle ON $name;\n");
	$node->poll_query_until('postgres', q{SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'DROP TRIGGER%' AND wait_event_type = 'Lock'});
	sql($node, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query = 'step of public.$name'");
	$session->quit;
	return keeps_up($name, "$name goes on");
}

sub set_max_workers
{
	my ($count) = @_;
	$node->append_conf('postgresql.conf', "windowing.max_workers = $count");
	return $node->reload;
}

make_stream('slow');
is(sql($node, q{LOAD 'windowing'; SHOW windowing.max_workers}), '2', 'the default is two workers');
stall('slow');
sleep 1;
is(sql($node, "SELECT $workers"), '1', 'one stream has one worker, however slow it is');
make_stream($_) for qw(light slower);
keeps_up('light', 'a stream made during that step is served');
is(sql($node, "SELECT $workers"), '2', 'by a second worker');

stall('slower');
sql($node, 'INSERT INTO light_events DEFAULT VALUES');
sleep 1;
is(sql($node, "SELECT $workers, count FROM light"), '2|1', 'no third comes');
set_max_workers(3);
unstall('slower');
stall('slower');
keeps_up('light', 'unless max_workers allows it');
is(sql($node, "SELECT $workers"), '3', 'and then there are three');

sql($node, q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'windowing worker' AND wait_event = 'Extension'});
keeps_up('light', 'a helper that is ended is replaced');
unstall($_) for qw(slow slower);
eventually($node, "SELECT $workers = 1", 'helpers leave when they are idle');

# A helper must keep to a stream's pace, whichever worker took the last step.
stall('slow');
sql($node, q{SELECT windowing.alter_stream('light', min_interval => '1 hour'); SELECT windowing.refresh('light'); INSERT INTO light_events DEFAULT VALUES});
keeps_up('slower', 'while others are served');
unstall('slow');
is(sql($node, q{SELECT pending_rows FROM windowing.streams WHERE name = 'light'}), '1', 'a stream waits for its min_interval');
sql($node, q{SELECT windowing.alter_stream('light', min_interval => NULL)});

# A database can have a limit of its own, and can be dropped whatever its workers are doing.
sql($node, 'CREATE DATABASE other; ALTER DATABASE other SET windowing.max_workers = 2');
sql($node, 'CREATE EXTENSION windowing', 'other');
make_stream($_, 'other') for qw(slow slower light);
stall($_, 'other') for qw(slow slower);
sleep 1;
is(sql($node, "SELECT $workers", 'other'), '2', 'a database keeps to its own limit');
is($node->psql('postgres', 'DROP DATABASE other'), 0, 'and can be dropped with all its workers in steps');

# The launcher and two workers fill the slots.
$node->append_conf('postgresql.conf', 'max_worker_processes = 3');
$node->restart;
stall('slow');
keeps_up('light', 'a helper takes the last slot');
sql($node, 'CREATE DATABASE other');
sql($node, 'CREATE EXTENSION windowing', 'other');
make_stream('light', 'other');
keeps_up('light', q{and gives it up to another database's first worker}, 'other');
unstall('slow');

slow_down($node, 'slow', 0.2);
keeps_up($_, "with no slot for a helper, one worker serves $_") for qw(slow light slower slow);
is(sql($node, "SELECT $workers, string_agg(DISTINCT state, ',') FROM windowing.streams"), '1|running', 'and no stream is failing');

done_testing();
