#!/bin/sh
# usage: test.sh [COMMAND TO BECOME ROOT]
# Installs Lightpath in both ways, outside the checkout, and brings a lab up with each. It needs what `make package` writes.
set -eu
scratch=$(mktemp -d)
trap '"$@" rm -rf "$scratch"' EXIT
fail() {
	echo "packaging: $*" >&2
	exit 1
}

for arch in amd64:x86_64:62 arm64:aarch64:183; do
	name=$(ls dist/lightpath-*-"${arch%%:*}".deb) machine=${arch#*:}
	name=${name%.deb}
	dpkg-deb --fsys-tarfile "$name.deb" | tar -t | sed -n 's|^\./usr/\(.*[^/]\)$|\1|p' | sort >"$scratch/deb"
	rpm -qlp "$name.rpm" | sed -n 's|^/usr/||p' | sort | diff "$scratch/deb" - || fail "$name.rpm has other files"
	tar -tf "$name.tar.gz" | sed -n 's|^[^/]*/\(.*[^/]\)$|\1|p' | sort | diff "$scratch/deb" - || fail "$name.tar.gz has other files"
	[ "$(rpm -qp --qf '%{ARCH}' "$name.rpm")" = "${machine%:*}" ] || fail "$name.rpm is for another machine"
	[ "$(od -An -j18 -N1 -tu1 "dist/${arch%%:*}/usr/bin/lightpath" | tr -d ' ')" = "${machine#*:}" ] || fail "the program in $name is for another machine"
done

# Overlays in a mount namespace of its own take all that dpkg writes, and an empty /run hides this machine's systemd.
cp dist/lightpath-*-"$(dpkg --print-architecture)".deb "$scratch/lightpath.deb"
"$@" env -C "$scratch" unshare --mount --net sh -eux <<'SCRIPT'
mkdir layers
mount -t tmpfs none layers
for dir in etc usr var; do
	mkdir layers/$dir layers/$dir.work
	mount -t overlay -o "lowerdir=/$dir,upperdir=layers/$dir,workdir=layers/$dir.work" none /$dir
done
mount -t tmpfs none /run
rm -rf /etc/lightpath /etc/systemd/system/*/lightpath-*
dpkg --install --no-triggers --path-include='/usr/share/*' lightpath.deb
id lightpath
test -z "$(find /etc/systemd /run -name 'lightpath*.*')"
systemd-analyze verify --recursive-errors=no /usr/lib/systemd/system/lightpath-*.service
systemd-analyze security --offline=true --no-pager /usr/lib/systemd/system/lightpath-*.service | grep Overall >scores
test "$(grep -c ' OK \| SAFE ' scores)" = 5
/usr/bin/lightpath controller init --config /etc/lightpath/controller.yaml --driver polatis --address 192.0.2.9 --port 1-2
test "$(stat -c %U /etc/lightpath/* | sort -u)" = lightpath
if grep state_dir /etc/lightpath/controller.yaml; then exit 1; fi
man -l /usr/share/man/man1/lightpath-campaign-run.1.gz | grep -q -e --once
bash -n /usr/share/bash-completion/completions/lightpath
/usr/bin/lightpath lab --name "deb-$$" up
/usr/bin/lightpath lab --name "deb-$$" down
dpkg --purge --no-triggers lightpath
test ! -e /usr/bin/lightpath
SCRIPT

# The clone is of the files as they are now, committed or not.
snapshot() { git --git-dir="$scratch/origin/.git" --work-tree=. -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false "$@"; }
git init -q "$scratch/origin"
snapshot add -A
snapshot commit -q --no-verify -m snapshot
git clone -q "file://$scratch/origin" "$scratch/clone"
make -s -C "$scratch/clone" install PREFIX="$scratch/prefix"
installed=$scratch/prefix/bin/lightpath
"$installed" version | grep -q "$(snapshot rev-parse --short HEAD)" || fail "the version does not give the commit"
"$@" env -C / "$installed" lab --name "install-$$" up
"$@" "$installed" lab --name "install-$$" down
make -s -C "$scratch/clone" uninstall PREFIX="$scratch/prefix"
[ -z "$(find "$scratch/prefix" -type f)" ] || fail "uninstall leaves files"
echo "ok packaging"
