#!/usr/bin/env perl
#
# The worker: starting, waking, failing, and keeping out of the way.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use Windowing qw(start_server sql eventually differences workers);

my $node = start_server('main', "max_prepared_transactions = 2\nautovacuum = off");
my $query = q{SELECT store, window_start, window_end, count(*), sum(amount) FROM orders, tumble(placed_at, '5 minutes') GROUP BY store, window_start, window_end};
my $current = 'SELECT ' . differences('SELECT store, window_start, window_end, count, sum FROM sales_5m', $query) . ' = 0';
my $order = q{INSERT INTO orders VALUES ('north', now(), 5)};
my $workers = 'SELECT ' . workers();

sub state_of { my ($name) = @_; return "(SELECT state FROM windowing.streams WHERE name = '$name')"; }

sql($node, "CREATE TABLE orders (store text, placed_at timestamptz, amount numeric); $order");
sql($node, "SELECT windowing.create_stream('sales_5m', \$\$ $query \$\$, grace => '10 minutes')");
eventually($node, $current, 'the first load needs no refresh');
sql($node, $order);
eventually($node, $current, 'nor do new rows');
is(sql($node, 'SELECT backend_type, s.state FROM windowing.streams s JOIN pg_stat_activity ON pid = worker_pid'), 'windowing worker|running', 'the worker shows in pg_stat_activity');

my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';
my $before = sql($node, $next_xid);
sleep 2.5;
is(sql($node, $next_xid), $before, 'an idle worker writes nothing');

sql($node, "BEGIN; $order; PREPARE TRANSACTION 'kept'; BEGIN; $order; PREPARE TRANSACTION 'lost'; $order");
eventually($node, $current, 'prepared rows wait');
$node->stop('immediate');
$node->start;
is(sql($node, $workers), '0', 'without preloading, no worker starts with the server');
sql($node, q{COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'lost'; SELECT count(*) FROM windowing.streams});
eventually($node, $current, 'a status read starts it, and it finds a prepared transaction from before a crash');
ok($node->stop('smart'), 'the worker does not hold up a smart shutdown');
$node->start;
sql($node, $order);
eventually($node, $current, 'a write starts it too');

# Paused, held and paced streams.
sql($node, qq{SELECT windowing.create_stream('witness', \$\$ $query \$\$); SELECT windowing.pause('sales_5m'); $order});
my $witnessed = 'SELECT sum(count) = (SELECT count(*) FROM orders) FROM witness';
eventually($node, $witnessed, 'one stream goes on');
is(sql($node, q{SELECT state, pending_rows FROM windowing.streams WHERE name = 'sales_5m'}), 'paused|1', 'while a paused one waits');
sql($node, q{SELECT windowing.resume('sales_5m')});
eventually($node, $current, 'until it is resumed');

my $session = $node->background_psql('postgres', on_error_stop => 0);
$session->query_safe(q{BEGIN; SELECT windowing.refresh('sales_5m')});
sql($node, $order);
eventually($node, $witnessed, 'the worker skips a stream that is held');
$session->query_safe('COMMIT; LISTEN windowing');
eventually($node, $current, 'and comes back to it');
sql($node, $order);
eventually($node, $current, 'a step that changes a stream');
like($session->query_safe('SELECT 1'), qr/payload\ "sales_5m"/x, 'sends a notification');
$session->quit;

sql($node, qq{SELECT windowing.alter_stream('sales_5m', min_interval => '1 hour'); SELECT windowing.refresh('sales_5m'); $order});
eventually($node, $witnessed, 'with min_interval');
is(sql($node, $current), 'f', 'a stream waits');
sql($node, q{SELECT windowing.alter_stream('sales_5m', min_interval => NULL)});

# Time alone.
sql($node, <<'SQL');
CREATE TABLE e (ts timestamptz);
SELECT windowing.create_stream('timer', $$SELECT window_start, count(*) FROM e, tumble(ts, '1 day') GROUP BY 1$$, emit => 'on_time', early => $$waited >= '300 ms'$$);
SELECT windowing.create_stream('idler', $$SELECT window_start, count(*) FROM e, session(ts, '200 ms') GROUP BY 1$$, emit => 'final', grace => '100 ms', idle => '100 ms');
SELECT windowing.create_stream('arrivals', $$SELECT window_start, count(*) FROM e, tumble(now(), '300 ms') GROUP BY 1$$, emit => 'final');
INSERT INTO e VALUES ('2025-01-01 10:00');
SQL
eventually($node, "SELECT count = 1 FROM $_", "$_ emits with no further writes") for qw(timer idler arrivals);

# A stream that keeps failing.
my $log_start = -s $node->logfile;
sql($node, <<"SQL");
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS \$\$ BEGIN RAISE 'not today'; END \$\$;
CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON sales_5m FOR EACH ROW EXECUTE FUNCTION refuse();
$order;
SQL
eventually($node, q{SELECT failures >= 4 AND not_before > now() + '1 s' FROM sales_5m_windowing_progress}, 'a failing stream backs off');
like(sql($node, q{SELECT state, last_error FROM windowing.streams WHERE name = 'sales_5m'}),
	qr/^failing[|]not\ today\ [(]in\ window\ .+\ of\ key\ [(]north[)][)]$/x, 'and says why, and where');
is(scalar(() = slurp_file($node->logfile, $log_start) =~ /:\ not\ today/gx), 1, 'once in the log');
sql($node, $order);
eventually($node, $witnessed, 'and holds up neither writers nor other streams');
sql($node, 'DROP TRIGGER refuse ON sales_5m');
eventually($node, "$current AND " . state_of('sales_5m') . q{ = 'running'}, 'it recovers unaided, with nothing lost');

sql($node, <<'SQL');
CREATE TABLE f (x float8, ts timestamptz DEFAULT now());
SELECT windowing.refresh(windowing.create_stream('huge', $$SELECT window_start, sum(x) FROM f, tumble(ts, '1000 years') GROUP BY 1$$));
INSERT INTO f VALUES (1e308), (1e308), (1);
SQL
eventually($node, 'SELECT ' . state_of('huge') . q{ = 'failing'}, 'an overflow fails a stream');
sql($node, 'DELETE FROM f WHERE x > 1');
eventually($node, 'SELECT sum = 1 FROM huge', 'until the rows are deleted');

sql($node, "ALTER TABLE orders DISABLE TRIGGER USER; $order; ALTER TABLE orders ENABLE TRIGGER USER");
eventually($node, $current, 'rows written while capture was disabled are found');

# A step that ends the worker, as a crash would.
sql($node, <<"SQL");
CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS \$\$ BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END \$\$;
CREATE TRIGGER refuse BEFORE INSERT OR UPDATE ON sales_5m FOR EACH ROW EXECUTE FUNCTION refuse();
$order;
SQL
eventually($node, q{SELECT last_error LIKE 'the worker keeps ending%' FROM windowing.streams WHERE name = 'sales_5m'}, 'a stream that keeps ending the worker says so');
eventually($node, $witnessed, 'and is left alone, so that others go on');
sql($node, 'DROP TRIGGER refuse ON sales_5m');
eventually($node, "$current AND " . state_of('sales_5m') . q{ = 'running'}, 'but is tried again');

SKIP:
{
	skip 'transaction_timeout is new in 17', 1 if $node->pg_version < 17;
	sql($node, <<'SQL');
CREATE DATABASE hasty;
\c hasty
CREATE EXTENSION windowing;
CREATE TABLE e AS SELECT now() AS ts;
CREATE FUNCTION slowly() RETURNS bool STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2.5); RETURN true; END';
ALTER DATABASE hasty SET transaction_timeout = '2s';
SELECT windowing.create_stream('s', $$SELECT window_start FROM e, tumble(ts, '1 day') WHERE slowly() GROUP BY 1$$);
SQL
	eventually($node, 'SELECT count(*) = 1 FROM s', 'transaction_timeout does not end a step', 'hasty');
	sql($node, 'DROP DATABASE hasty');
}

# A cancelled refresh, and a value of 100 MB.
sql($node, <<'SQL');
CREATE TABLE big (id int, body text, ts timestamptz DEFAULT now());
ALTER TABLE big ALTER body SET STORAGE EXTERNAL;
CREATE FUNCTION slow_length(text) RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(current_setting('test.delay')::int); RETURN length($1); END $$;
SELECT windowing.refresh(windowing.create_stream('lengths', $$SELECT window_start, sum(public.slow_length(body)) FROM big, tumble(ts, '1000 years') GROUP BY 1$$, paused => true));
INSERT INTO big VALUES (1, repeat('x', 100 * 1024 * 1024));
SQL
my (undef, undef, $error) = $node->psql('postgres', q{SET test.delay = 600; SET statement_timeout = '1s'; SELECT windowing.refresh('lengths')});
like($error, qr/statement\ timeout/x, 'a refresh can be cancelled');
is(sql($node, q{SET test.delay = 0; SELECT windowing.refresh('lengths'); SELECT sum, (SELECT count(*) FROM lengths_late) FROM lengths}), "\n104857600|0", 'and loses nothing');
is(sql($node, q{INSERT INTO big VALUES (2, repeat('y', 210 * 1024 * 1024)); SET test.delay = 0; SELECT windowing.refresh('lengths'); SELECT sum / 1024 / 1024 FROM lengths}),
	"\n310", 'a row too big to queue is found in the source');
sql($node, 'DROP TABLE big CASCADE');

# A stream that is restored without its queue gets a new one, which the worker must not vacuum by its old OID.
sql($node, 'CREATE DATABASE partial');
sql($node, <<'SQL', 'partial');
CREATE EXTENSION windowing;
CREATE TABLE notes (body text, ts timestamptz);
SELECT windowing.refresh(windowing.create_stream('by_body', $$SELECT body, window_start, count(*) FROM notes, tumble(ts, '1 hour') GROUP BY 1, 2$$));
SQL
my ($without_queue) = run_command([ 'pg_dump', '--exclude-table=by_body_windowing_queue', $node->connstr('partial') ]);
sql($node, 'DROP DATABASE partial; CREATE DATABASE partial');
sql($node, $without_queue, 'partial');
$log_start = -s $node->logfile;
foreach my $total (50_000, 100_000)
{
	sql($node, q{INSERT INTO notes SELECT repeat('x', 1000), '2025-01-01' FROM generate_series(1, 50000)}, 'partial');
	eventually($node, "SELECT sum(count) = $total FROM by_body", "a stream with a new queue takes $total large rows", 'partial');
}
unlike(slurp_file($node->logfile, $log_start), qr/terminated\ by\ signal/x, 'and the server does not crash');
sql($node, 'DROP DATABASE partial');

# Database commands.
sql($node, 'CREATE DATABASE copy TEMPLATE postgres', 'template1');
sql($node, $order, 'copy');
eventually($node, $current, 'a database with a worker can be a template, and the copy goes on', 'copy');
sql($node, 'ALTER DATABASE copy RENAME TO renamed');
eventually($node, "SELECT ($workers) = 1", 'it can be renamed, and its worker comes back', 'renamed');
sql($node, 'DROP DATABASE renamed');
sql($node, 'CREATE ROLE keeper CREATEDB; CREATE DATABASE copy OWNER keeper TEMPLATE postgres', 'template1');
sql($node, <<'SQL');
SELECT format('CREATE ROLE r%s', i) FROM generate_series(1, 1500) i \gexec
SELECT 'GRANT CONNECT ON DATABASE copy TO ' || string_agg('r' || i, ', ' ORDER BY md5(i::text)) FROM generate_series(1, 1500) i \gexec
SQL
$node->restart;
sql($node, $order, 'copy');
eventually($node, $current, 'a toasted list of rights does not keep its worker from starting', 'copy');
is($node->psql('postgres', 'SET ROLE keeper; DROP DATABASE copy WITH (FORCE)'), 0, 'its owner can drop it by force');
sql($node, $order);
eventually($node, $current, 'it can be dropped, and the original goes on');

# With no shared memory left for waking the worker, writers go on.
$node->restart;
$node->psql('postgres', 'SELECT count(pg_advisory_xact_lock(i)) FROM generate_series(1, 1000000) i', stderr => \my $ignored);
is(sql($node, "$order; SELECT last_error ~ 'shared memory', pending_rows > 0 FROM windowing.streams WHERE name = 'witness'"), 't|t', 'a full lock table fails no writer');

# Worker slots, and preloading.
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'windowing'\nmax_worker_processes = 2");
sql($node, qq{SELECT windowing.alter_stream('sales_5m', min_interval => '2 s'); SELECT windowing.refresh('sales_5m'); $order});
$node->restart;
eventually($node, 'SELECT ' . state_of('witness') . q{ = 'failing'}, 'with no free slot, streams say so');
like(sql($node, q{SELECT last_error FROM windowing.streams WHERE name = 'witness'}), qr/max_worker_processes/x, 'and how to mend it');
$node->append_conf('postgresql.conf', 'max_worker_processes = 8');
$node->restart;
eventually($node, "SELECT ($workers) = 1", 'when preloaded, the worker starts with the server');
eventually($node, $current, 'and catches up');

sql($node, 'DROP EXTENSION windowing CASCADE');
eventually($node, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type LIKE 'windowing%'}, 'with no streams, no process is left');

done_testing();
