# Checks that streams go on after a restore or an upgrade as they would have without.
package Carried;

use strict;
use warnings;

use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Windowing qw(sql);

our @EXPORT_OK = qw(make_streams carry_on);

sub make_streams
{
	my ($node, $database) = @_;
	return sql($node, slurp_file('test/include/carried.sql'), $database);
}

# Write more rows, and return all that the streams then show.
sub carry_on
{
	my ($node, $database) = @_;
	return sql($node, <<'SQL', $database);
-- The first is late only because it is within a final session.
INSERT INTO e (k, ts, v) VALUES ('a', '2025-01-01 10:39Z', 4), ('b', '2025-01-01 11:05Z', 5);
SELECT refresh_all();
SELECT * FROM slowest ORDER BY 1;
SELECT * FROM each_key ORDER BY 1, 2;
SELECT windowing.advance(stream, '2025-01-01 12:00Z') FROM windowing.streams WHERE name IN ('sums', 'visits', 'moods', 'leaders', 'pairs') ORDER BY name;
SELECT refresh_all();
SELECT name, source, grace, emit, early, changes, state, rows_late FROM windowing.streams ORDER BY 1;
SELECT * FROM sums ORDER BY 1, 2;
SELECT * FROM hours ORDER BY 1;
SELECT * FROM visits ORDER BY 1, 2;
SELECT * FROM moods ORDER BY 1, 2, 3;
SELECT * FROM arrivals;
SELECT * FROM leaders ORDER BY 1;
SELECT * FROM pairs ORDER BY pairs;
SELECT window_start, name, sum, emission_sequence, weight, is_final FROM leaders_changes ORDER BY 1, emission_id;
SELECT late_id, reason, data FROM sums_late ORDER BY 1;
SELECT late_id, reason, data FROM visits_late ORDER BY 1;
SELECT k, window_start, emission_sequence, emission_type, weight, sum, is_final FROM sums_changes ORDER BY 1, 2, emission_id;
SELECT count(*) = max(emission_id) FROM sums_changes;
DROP TABLE hours, sums, visits, moods, arrivals, leaders, pairs, slowest, each_key;
SELECT count(*), to_regclass('sums_late'), to_regclass('sums_windowing_state') FROM pg_trigger WHERE tgname LIKE 'windowing%';
SQL
}

1;
