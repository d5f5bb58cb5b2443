#!/bin/sh
# Compiles the eBPF programs and their Go bindings, which are committed so that `go build` needs no clang.
# With --check it changes nothing, and fails if they are stale.
set -eu
cd "$(dirname "$0")/.."
stamp=tools/generated.sum

BPF2GO_CFLAGS="-O2 -g -Wall -Wextra -Werror -mcpu=v3 -I/usr/include/$(uname -m)-linux-gnu"
export BPF2GO_CFLAGS

toolchain() {
	printf '#include <linux/version.h>\n#include <bpf/libbpf_version.h>\n%s\n' \
		'clang __clang_version__ linux LINUX_VERSION_MAJOR LINUX_VERSION_PATCHLEVEL libbpf LIBBPF_MAJOR_VERSION LIBBPF_MINOR_VERSION' |
		clang -E -P -Ulinux - | sed -n "s/^clang/# $(uname -m) clang/p"
}

sums() {
	find internal \( -path '*/bpf/*.[ch]' -o -name 'bpf_bpfel.*' \) | LC_ALL=C sort | xargs sha256sum
}

stale() {
	echo "The generated eBPF files are stale; run make generate, and commit the result." >&2
	exit 1
}

if [ "${1-}" != --check ]; then
	go generate ./...
	{ toolchain && sums; } >$stamp
	exit
fi

[ "$(sums)" = "$(tail -n +2 $stamp)" ] || stale

# Another toolchain gives other bytes, so there the sources only have to compile.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R go.mod go.sum internal "$copy"
(cd "$copy" && go generate ./...)
[ "$(toolchain)" != "$(head -n 1 $stamp)" ] || [ "$(cd "$copy" && sums)" = "$(sums)" ] || stale
