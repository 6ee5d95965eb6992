# Switches the installation between the last release and the build under test.
#
# Every server of the installation is affected, so a test that uses this must run alone.
# The build under test is put back when the test ends.
package Released;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use File::Basename qw(basename);
use File::Copy qw(cp);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(install_release install_current version_in);

# A copy of the files of the build under test, while the release is installed.
my $current_files;

sub installed_directory
{
	my ($option) = @_;
	my ($directory) = run_command([ 'pg_config', $option ]);
	return $directory;
}

my $libraries = installed_directory('--pkglibdir');
my $scripts = installed_directory('--sharedir') . '/extension';

sub installed_scripts
{
	return ("$scripts/windowing.control", glob "$scripts/windowing--*.sql");
}

# Each file is renamed into place, as a package manager does it.  Writing over the library
# would crash the processes that have it loaded.
sub install_from
{
	my ($directory) = @_;

	unlink grep { !-e "$directory/" . basename($_) } installed_scripts();
	foreach my $file (glob "$directory/*")
	{
		my $target = ($file =~ /[.]so$/x ? $libraries : $scripts) . q{/} . basename($file);
		cp($file, "$target.new") or croak "could not copy $file: $!";
		chmod 0755, "$target.new";
		rename "$target.new", $target or croak "could not replace $target: $!";
	}
	return;
}

sub install_release
{
	my $saved = PostgreSQL::Test::Utils::tempdir();

	cp($_, $saved) or croak "could not save $_: $!" for "$libraries/windowing.so", installed_scripts();
	$current_files = $saved;
	return install_from($ENV{RELEASE_FILES});
}

sub install_current
{
	install_from($current_files) if defined $current_files;
	undef $current_files;
	return;
}

# The version that the control file in a directory states.
sub version_in
{
	my ($directory) = @_;
	my ($version) = slurp_file("$directory/windowing.control") =~ /default_version\ =\ '(.*)'/x;
	return $version;
}

END { install_current(); }

1;
