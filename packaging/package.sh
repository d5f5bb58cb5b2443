#!/bin/sh
# usage: package.sh NFPM VERSION ARCH
# Makes the .deb, .rpm and .tar.gz of dist/ARCH/lightpath.
set -eu
nfpm=$1
export VERSION="$2" ARCH="$3"
dir=dist/$ARCH name=lightpath-$VERSION-linux-$ARCH
rm -f dist/lightpath*"$ARCH".*

packaging/stage.sh "$dir/lightpath" "$dir/$name" /usr/local
tar -C "$dir" --owner=0 --group=0 -czf "dist/$name.tar.gz" "$name"
rm -r "${dir:?}/$name"

packaging/stage.sh "$dir/lightpath" "$dir/usr" /usr
cp packaging/nfpm.yaml packaging/postinstall.sh packaging/preremove.sh packaging/postremove.sh "$dir"
cd "$dir"
for format in deb rpm; do
	"$nfpm" package --packager $format --target "../$name.$format"
done
