#!/usr/bin/env perl
#
# Draw the speed-ups of the queries in the tables of results, from standard input, as SVG.
use strict;
use warnings;

use List::Util qw(max);

my ($section, @rows) = (q{});
while (my $line = <>)
{
	my (undef, $work, undef, undef, $result, $peers) = split /\s*[|]\s*/x, $line =~ tr/`//dr;
	$section = $line if $line =~ /^[#]/x;
	next if $section !~ /queries|everyday|nexmark/x || ($result // q{}) !~ /x\ (?:faster|the\ speed)/x;
	push @rows, [ $work, $result =~ /([\d.]+)/x, ($peers // q{}) =~ /DuckDB\ ([\d.]+)/x ];
}

my ($margin, $width, $pitch) = (240, 440, 30);
my $height = $pitch * (@rows + 2);

# A bar's length goes by the square root, so that small ratios can be seen beside large ones.
my $scale = $width / sqrt max(1, map { @{$_}[ 1 .. $#{$_} ] } @rows);

sub bar
{
	my ($y, $thickness, $colour, $ratio, $label) = @_;
	printf qq{<rect x="%d" y="%d" width="%.0f" height="%d" fill="%s"/><text x="%.0f" y="%d" font-size="%d">%s</text>\n},
	  $margin, $y, $scale * sqrt $ratio, $thickness, $colour, $margin + 4 + $scale * sqrt $ratio, $y + $thickness - 1, $thickness > 10 ? 12 : 10, "${ratio}x$label";
	return;
}

print qq{<svg xmlns="http://www.w3.org/2000/svg" width="780" height="$height" font-family="sans-serif" font-size="13">\n};
print qq{<rect width="100%" height="100%" fill="white"/>\n<text x="$margin" y="22" font-weight="bold">Times faster than the baseline (square-root scale)</text>\n};
foreach my $i (0 .. $#rows)
{
	my ($work, $ours, $duckdb) = @{ $rows[$i] };
	my $y = $pitch * $i + 40;

	printf qq{<text x="%d" y="%d" text-anchor="end">%s</text>\n}, $margin - 8, $y + 12, $work;
	bar($y, 14, '#336791', $ours, q{});
	bar($y + 15, 9, '#d9a400', $duckdb, ' DuckDB') if $duckdb;
}
printf qq{<line x1="%1\$d" x2="%1\$d" y1="32" y2="%2\$d" stroke="#c00" stroke-dasharray="3"/>\n}, $margin + $scale, $height - 16;
print "</svg>\n";
