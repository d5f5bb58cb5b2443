#!/bin/sh
# usage: release-package.sh COMMIT NFPM FILE
# Makes the .deb of an earlier commit, with that commit's own packaging, for the test of an upgrade.
set -eu
commit=$1 nfpm=$2 file=$3
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
	echo "This checkout lacks the release, $commit; clone with history, or run git fetch --unshallow." >&2
	exit 1
fi
echo "Building the package of $commit into $file"
version=0.1.$(TZ=UTC git log -1 --format=%cd --date=format-local:%Y%m%d%H%M "$commit")
arch=$(go env GOARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$commit" | tar -C "$work" -x
(
	cd "$work"
	make -s build manuals VERSION="$version" COMMIT="$commit"
	install -D bin/lightpath "dist/$arch/lightpath"
	packaging/package.sh "$nfpm" "$version" "$arch" >/dev/null
)
mkdir -p "$(dirname "$file")"
mv "$work"/dist/*.deb "$file"
