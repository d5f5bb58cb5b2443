#!/bin/sh
# usage: image.sh ARCHIVE VERSION DIR ARCH...
# Makes an OCI archive with an image of each DIR/ARCH/lightpath. The same inputs and tools give the same bytes.
set -eu
archive=$1 version=$2 programs=$3
shift 3
for tool in umoci jq; do
	command -v $tool >/dev/null || { echo "$tool is missing; install the package of that name" >&2; exit 1; }
done
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
layout=$work/layout
epoch=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 0)}
created=$(date -u -d "@$epoch" +%Y-%m-%dT%H:%M:%SZ)

pack() {
	tar -C "$1" --format=ustar --sort=name --mtime="@$epoch" --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX -cf "$2" .
}

umoci init --layout "$layout"
for arch; do
	install -D -m 755 "$programs/$arch/lightpath" "$work/root/usr/bin/lightpath"
	install -D -m 644 LICENSE "$work/root/usr/share/doc/lightpath/LICENSE"
	pack "$work/root" "$work/layer.tar"
	umoci new --image "$layout:$arch"
	umoci raw add-layer --image "$layout:$arch" --history.created "$created" --history.created_by 'make image' "$work/layer.tar"
	umoci config --image "$layout:$arch" --no-history --created "$created" --os linux --architecture "$arch" \
		--config.entrypoint /usr/bin/lightpath --config.env PATH=/usr/bin \
		--config.label org.opencontainers.image.title=Lightpath \
		--config.label org.opencontainers.image.version="$version" \
		--config.label org.opencontainers.image.licenses=Apache-2.0
done
umoci gc --layout "$layout"

# umoci cannot put several architectures under one name, so its list of them becomes the image's index.
index_type=application/vnd.oci.image.index.v1+json
jq -c --arg type $index_type '{schemaVersion: 2, mediaType: $type, manifests: [.manifests[] | {
	mediaType, digest, size, platform: {os: "linux", architecture: .annotations["org.opencontainers.image.ref.name"]}
}]}' "$layout/index.json" >"$work/index"
digest=$(sha256sum <"$work/index" | cut -d ' ' -f 1)
size=$(wc -c <"$work/index")
mv "$work/index" "$layout/blobs/sha256/$digest"
jq -cn --arg type $index_type --arg digest "sha256:$digest" --argjson size "$size" --arg version "$version" '{
	schemaVersion: 2, mediaType: $type, manifests: [{mediaType: $type, digest: $digest, size: $size, annotations: {
		"org.opencontainers.image.ref.name": $version, "io.containerd.image.name": "localhost/lightpath:\($version)"
	}}]
}' >"$layout/index.json"

pack "$layout" "$archive"
echo "$archive holds localhost/lightpath:$version, sha256:$digest"
