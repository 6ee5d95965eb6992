#!/usr/bin/env perl
#
# Trials against the model that are dumped in mid-run, with rows still queued, and
# go on in another database.  test/include/model_driver.sql explains a trial.
#
# SOAK runs many more of them, and many more trials that are not dumped.
# MODEL_SEEDS, a list of numbers, runs only the dumped trials with those seeds.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Windowing qw(start_server sql);

my @dumped_seeds = $ENV{MODEL_SEEDS} ? $ENV{MODEL_SEEDS} =~ /(\d+)/gx : (1001 .. ($ENV{SOAK} ? 1100 : 1010));
my @other_seeds = $ENV{SOAK} && !$ENV{MODEL_SEEDS} ? (2001 .. 2500) : ();

my $node = start_server('main');
my $dump = $node->basedir . '/trial.dump';

sub in_model
{
	my ($database, $text) = @_;
	return sql($node, "SET search_path = test, public; SET jit = off; SET debug_discard_caches = 0; $text", $database);
}

# Show a failure's report as it is, which is() would not.
sub trial_passes
{
	my ($report, $name) = @_;
	return ok($report eq 'ok', $name) || diag($report);
}

sql($node, "\n\\i test/include/setup.sql\n\\i test/include/model_driver.sql");

foreach my $seed (@dumped_seeds)
{
	my $steps_before = 2 + $seed % 9;

	# A step can be followed by no changes, so make some more.
	my $queued = in_model('postgres', <<"SQL");
CALL start_trial($seed);
CALL run_steps($steps_before);
CALL prepare_for_dump();
CALL change_source(time_of_step($steps_before), 10);
SELECT pending_rows FROM windowing.streams WHERE stream = 'result'::regclass;
SQL
	cmp_ok($queued, '>', 0, "seed $seed has rows queued at the dump");

	sql($node, 'CREATE DATABASE restored');
	system_or_bail('pg_dump', '--format=custom', '--no-sync', "--file=$dump", $node->connstr('postgres'));
	system_or_bail('pg_restore', '--single-transaction', '--dbname=' . $node->connstr('restored'), $dump);

	trial_passes(in_model('restored', <<"SQL"), "seed $seed goes on after a restore");
CALL note_restore();
CALL run_steps(steps_in_trial() - $steps_before);
SELECT finish_trial();
SQL
	sql($node, 'DROP DATABASE restored');
}

trial_passes(in_model('postgres', "SELECT trial($_)"), "seed $_") for @other_seeds;

done_testing();
