#!/usr/bin/env perl
#
# Steps run while someone keeps updating an indexed column of their own in the stream's
# table.  The row then moves about in the index, even in the middle of a search for it.
use strict;
use warnings;

use Test::More;
use Windowing qw(start_server sql eventually start_load stop_load);

my $node = start_server('main', "synchronous_commit = off\n");
my $steps = $ENV{SOAK} ? 30_000 : 2000;

foreach my $generator ('tumble', 'session')
{
	sql($node, <<"SQL");
CREATE TABLE e (ts timestamptz);
INSERT INTO e VALUES ('2025-01-01Z');
SELECT windowing.refresh(windowing.create_stream('s',
    \$\$SELECT window_start, window_end, count(*) FROM e, $generator(ts, '1 day') GROUP BY 1, 2\$\$, paused => true));
ALTER TABLE s ADD note int DEFAULT 0;
CREATE INDEX ON s (note);
SQL
	my $load = start_load($node, 'UPDATE s SET note = note + 1');
	eventually($node, 'SELECT note > 0 FROM s', 'the updates have begun');
	sql($node, <<"SQL");
DO \$\$ BEGIN
    FOR i IN 1..$steps LOOP
        INSERT INTO e VALUES (timestamptz '2025-01-01Z' + i * interval '1 s');
        PERFORM windowing.refresh('s');
        COMMIT;
    END LOOP;
END \$\$
SQL
	stop_load($load);
	is(sql($node, 'SELECT count(*), sum(count) FROM s'), '1|' . ($steps + 1), "no step failed, and the one window has one row: $generator");
	sql($node, 'DROP TABLE s, e');
}

done_testing();
