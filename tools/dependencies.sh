#!/bin/sh
# Lists the packages that the agent is built from, so that each new import shows in a diff. It runs as root under all traffic.
# The standard library's own internals are left out, since they change with Go.
set -eu
cd "$(dirname "$0")/.."

list=internal/agent/dependencies.txt
current() {
	CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go list -deps \
		-f '{{if not .Standard}}{{.ImportPath}}{{range .Imports}}{{"\n"}}{{.}}{{end}}{{end}}' ./internal/agent | LC_ALL=C sort -u
}

if [ "${1:-}" != --check ]; then
	current >"$list"
elif ! current | diff "$list" -; then
	echo "the agent's dependencies have changed; if you mean that, run make generate" >&2
	exit 1
fi
