#!/bin/sh
# usage: stage.sh PROGRAM DIR PREFIX
# Lays out in a new DIR all that is installed under PREFIX. It needs what `make manuals` writes.
set -eu
program=$1 dir=$2 prefix=$3
umask 022
rm -rf "$dir"
mkdir -p "$dir/bin" "$dir/lib/systemd/system" "$dir/lib/sysusers.d" "$dir/share/doc/lightpath"
install -m 755 "$program" "$dir/bin/lightpath"
for unit in packaging/systemd/*.service; do
	sed "s|@BINDIR@|$prefix/bin|" "$unit" >"$dir/lib/systemd/system/${unit##*/}"
done
cp packaging/systemd/sysusers.conf "$dir/lib/sysusers.d/lightpath.conf"
cp -R dist/manuals/. "$dir/share"
cp -R README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs packaging/examples "$dir/share/doc/lightpath"
# The manual links to the full results.
mkdir "$dir/share/doc/lightpath/bench"
cp bench/results.md bench/results.json "$dir/share/doc/lightpath/bench"
chmod -R a+rX "$dir"
