# Works on hashes, patterns and compiled modules, in forked children that report through pipes.
use strict;
use warnings;
use Digest::MD5 qw(md5_hex);
use List::Util qw(sum);
use Storable qw(dclone);

for my $seed (1 .. 3) {
    my $pid = open(my $child, '-|') // die "fork: $!";
    if (!$pid) {
        my %places;
        push @{ $places{ sprintf '%x', $_ * $_ * $seed % 9973 } }, $_ for 1 .. 30000;
        my $copy = dclone(\%places);
        my $text = join ' ', map { $_ . sum(@{ $copy->{$_} }) } sort keys %$copy;
        $text =~ s/([a-f]+)(\d)/$2 . uc reverse $1/ge;
        print md5_hex($text), ' ', sum(map { eval "$_ * $seed" } 1 .. 2000), "\n";
        exit;
    }
    print <$child>;
    close $child or die "the child ended with $?";
}
