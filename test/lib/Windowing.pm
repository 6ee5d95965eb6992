# What the TAP tests share.
package Windowing;

use strict;
use warnings;

use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_server sql eventually differences start_load stop_load has_extension slow_down workers run_blocks in_grafana);

# A started server with the extension, some more settings, and options for init().
sub start_server
{
	my ($name, $settings, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, $options{install_path} ? (install_path => delete $options{install_path}) : ());

	$node->init(%options);
	$node->append_conf('postgresql.conf', "timezone = 'UTC'\nlog_statement = none\nmax_connections = 30\nshared_buffers = 64MB\n" . ($settings // q{}));
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION windowing');
	return $node;
}

sub sql
{
	my ($node, $text, $database) = @_;
	return $node->safe_psql($database // 'postgres', "SET client_min_messages = error; $text");
}

# Test that a query comes to return true.
sub eventually
{
	my ($node, $query, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
	return ok($node->poll_query_until($database // 'postgres', $query), $name);
}

# SQL for the number of rows that one query gives and the other does not.
sub differences
{
	my ($one, $other) = @_;
	return "(WITH a AS ($one), b AS ($other) SELECT count(*) FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d)";
}

# Run a pgbench script until stop_load(), or until the server goes away.
sub start_load
{
	my ($node, $script, @options) = @_;
	my $file = $node->basedir . '/load_' . unpack('%32C*', $script) . '.sql';
	my $load = { output => q{} };

	local $ENV{PGAPPNAME} = 'pgbench';
	append_to_file($file, $script) unless -e $file;
	$load->{process} = IPC::Run::start([ $node->installed_command('pgbench'), '-n', '-T', '3600', '-f', $file, @options, $node->connstr('postgres') ],
		'<', \undef, '>&', \$load->{output});
	return $load;
}

# Returns what pgbench printed.
sub stop_load
{
	my ($load) = @_;
	$load->{process}->kill_kill;
	return $load->{output};
}

# SQL for the number of the database's workers.
sub workers
{
	return q{(SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'windowing worker' AND datname = current_database())};
}

# Make each step that writes a stream's table take some seconds longer, which brings more workers.
sub slow_down
{
	my ($node, $stream, $seconds, $database) = @_;
	return sql($node, <<"SQL", $database);
CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS \$\$
BEGIN
    IF current_setting('test.dawdled', true) IS DISTINCT FROM 'yes' THEN
        PERFORM set_config('test.dawdled', 'yes', true), pg_sleep(TG_ARGV[0]::float8);
    END IF;
    RETURN NEW;
END \$\$;
CREATE OR REPLACE TRIGGER dawdle BEFORE INSERT OR UPDATE ON $stream FOR EACH ROW EXECUTE FUNCTION dawdle($seconds);
SQL
}

sub tidy { my ($text) = @_; return $text =~ s/\ +$//gmrx =~ s/\s+\z//rx; }

# Expand the macros of a Grafana panel.
sub in_grafana
{
	my ($query) = @_;
	return $query =~ s/\$__timeFrom[(][)]/'2025-03-01T12:00:00Z'/grx =~ s/\$__timeTo[(][)]/'2025-03-01T12:04:00Z'/grx =~ s/\$__interval/1m/grx;
}

# Test the SQL blocks of some text of a page.  If a text block comes straight after one,
# it is how that one's output ends, or else the error that it raises.
sub run_blocks
{
	my ($node, $database, $page, $text) = @_;

	while ($text =~ /^```sql\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?/gmsx)
	{
		my ($block, $shown) = ($1, $2);
		my $name = "$page: " . (split /\n/x, $block)[0];
		my ($output, $errors);
		my $succeeded = IPC::Run::run([ qw(psql -Xq --set=ON_ERROR_STOP=1 --pset=footer=off), $node->connstr($database) ], \in_grafana($block), \$output, \$errors);

		if (defined $shown && $shown =~ /\AERROR:/x)
		{
			is(tidy($errors), tidy($shown), "$name: error");
			next;
		}
		ok($succeeded, $name) or diag $errors;
		is(substr(tidy($output), -length tidy($shown)), tidy($shown), "$name: output") if defined $shown;
	}
	return;
}

sub has_extension
{
	my ($node, $name) = @_;
	return sql($node, "SELECT count(*) FROM pg_available_extensions WHERE name = '$name'") > 0;
}

1;
