#!/usr/bin/env perl
#
# Print the alerts of login_alert.sql as they come.  It connects as psql would.
#
# Usage: consumer.pl [LAST_EMISSION_ID]
#
# A notification only says when to look.  The cursor says what is new, so nothing is
# missed or repeated if it is saved with whatever is done about each alert.
use strict;
use warnings;

use DBI;
use IO::Select;

my $cursor = shift // 0;
my $database = DBI->connect('dbi:Pg:', undef, undef, { RaiseError => 1 });
my $alerts = $database->prepare(<<'SQL');
SELECT emission_id, account, failures FROM failed_logins_changes
WHERE emission_id > ? AND emission_type = 'early' ORDER BY emission_id
SQL

STDOUT->autoflush(1);
$database->do('LISTEN windowing');
while (1)
{
	foreach my $alert (@{ $database->selectall_arrayref($alerts, { Slice => {} }, $cursor) })
	{
		print "$alert->{emission_id}: $alert->{failures} failed logins for $alert->{account}\n";
		$cursor = $alert->{emission_id};
	}
	IO::Select->new($database->{pg_socket})->can_read until $database->pg_notifies;
}
