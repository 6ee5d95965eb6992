# A Citus cluster for the TAP tests, with every node on the loopback address.
package Citus;

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Cluster;
use Test::More;
use Windowing qw(sql has_extension);

our @EXPORT_OK = qw(start_cluster start_node add_node move_shard rows_of);

my $SETTINGS = <<'END';
listen_addresses = '127.0.0.1'
shared_preload_libraries = 'citus, windowing'
timezone = 'UTC'
log_statement = none
jit = off
wal_level = logical
max_wal_senders = 10
max_connections = 60
max_worker_processes = 16
shared_buffers = 64MB
restart_after_crash = on
citus.enable_statistics_collection = off
citus.local_hostname = '127.0.0.1'
citus.node_conninfo = 'sslmode=disable'
citus.shard_count = 6
citus.recover_2pc_interval = 500ms
citus.defer_shard_delete_interval = -1
END

# Without Citus, this skips the whole test.
sub start_node
{
	my ($name) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init;
	$node->start;
	plan skip_all => 'Citus is not installed' unless has_extension($node, 'citus');
	$node->append_conf('postgresql.conf', $SETTINGS);
	$node->restart;
	sql($node, 'CREATE EXTENSION citus');
	return $node;
}

sub add_node
{
	my ($coordinator, $node) = @_;
	return sql($coordinator, "SELECT citus_add_node('127.0.0.1', " . $node->port . ')');
}

# Returns a coordinator and two workers.
sub start_cluster
{
	my ($coordinator, @workers) = map { start_node($_) } qw(coordinator worker_1 worker_2);

	sql($coordinator, "SELECT citus_set_coordinator_host('127.0.0.1', " . $coordinator->port . ')');
	add_node($coordinator, $_) for @workers;
	sql($coordinator, 'CREATE EXTENSION windowing');
	return ($coordinator, @workers);
}

# Move a table's nth shard, and all that go with it, to another worker.  The mode is block_writes or force_logical.
sub move_shard
{
	my ($coordinator, $table, $n, $mode) = @_;
	my $move = sql($coordinator, <<"SQL");
SELECT format('%s, %s, %s', shardid, here.nodeid, there.nodeid)
FROM (SELECT shardid FROM pg_dist_shard WHERE logicalrelid = '$table'::regclass ORDER BY 1 OFFSET $n LIMIT 1) s
JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node here USING (groupid) JOIN pg_dist_node there ON there.shouldhaveshards AND there.nodeid <> here.nodeid
ORDER BY random() LIMIT 1
SQL
	return sql($coordinator, "CALL citus_cleanup_orphaned_resources(); SELECT citus_move_shard_placement($move, '$mode')");
}

# A query's rows in order, as one string.  Citus limits what can be done with two queries in one.
sub rows_of
{
	my ($node, $query) = @_;
	return join "\n", sort split /\n/x, sql($node, $query);
}

1;
