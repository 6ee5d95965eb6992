#!/usr/bin/env perl
#
# Print the table of results.  bench/run calls this inside tools/sandbox.
use strict;
use warnings;

use Carp qw(croak);
use IO::Handle;

use Bench qw(sql has_extension report);
use Changes;
use Cluster;
use Crowds;
use Everyday;
use Queries;
use Shapes;
use Streams;

my @order = qw(queries everyday nexmark writes steps crowds changes shapes clocks latency scale distinct citus);
my %sections = (
	queries => \&Queries::queries,
	everyday => \&Everyday::everyday,
	nexmark => \&Queries::nexmark,
	writes => \&Streams::writes,
	steps => \&Streams::steps,
	crowds => \&Crowds::crowds,
	changes => \&Changes::changes,
	shapes => \&Shapes::shapes,
	clocks => \&Shapes::clocks,
	latency => \&Streams::latency,
	scale => \&Streams::scale,
	distinct => \&Changes::distinct,
	citus => \&Cluster::citus);

$sections{$_} or croak "no section \"$_\"; choose from: @order" for @ARGV;
STDOUT->autoflush(1);

# Each peer has a database of its own, so that its hooks slow no one else.
sql('\i bench/data.sql');
sql('CREATE DATABASE timescaledb; \c timescaledb' . "\nSET client_min_messages = error; CREATE EXTENSION timescaledb;\n\\i bench/data.sql") if has_extension('timescaledb');
sql('CREATE DATABASE pg_ivm; \c pg_ivm' . "\nCREATE EXTENSION pg_ivm") if has_extension('pg_ivm');

foreach my $section (@ARGV ? @ARGV : @order)
{
	print "\n## $section\n\n";
	report('Work', 'windowing', 'Against', 'Result', 'Peers, by the same measure');
	report(('---') x 5);
	$sections{$section}->();
}
