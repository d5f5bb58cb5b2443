#!/bin/sh
# Checks what no linter does: assignments in the header of an `if` or a `switch`, and long lines of C.
set -eu
cd "$(dirname "$0")/.."

header='^\s*(\} else )?(if|switch) [][A-Za-z0-9_.*, ]+ (:|[-+|])?= .*;'
if grep -rnE --include='*.go' --exclude='bpf_*.go' "$header" bench cmd e2e internal packaging; then
	echo "put each of these assignments on a line of its own" >&2
	exit 1
fi

if grep -rnE --include='*.c' --include='*.h' '^.{121,}' internal; then
	echo "break each of these lines within 120 columns" >&2
	exit 1
fi
