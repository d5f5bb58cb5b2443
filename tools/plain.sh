#!/bin/sh
# Fails if an assignment hides in the header of an `if` or a `switch`, which no linter looks for.
set -eu
cd "$(dirname "$0")/.."

header='^\s*(\} else )?(if|switch) [][A-Za-z0-9_.*, ]+ (:|[-+|])?= .*;'
if grep -rnE --include='*.go' --exclude='bpf_*.go' "$header" bench cmd e2e internal packaging; then
	echo "put each of these assignments on a line of its own" >&2
	exit 1
fi
