#!/bin/sh
# usage: stock-kernel.sh DIR
# Unpacks Debian's own kernel into DIR, without installing it, and makes the initrd that internal/lab/stock boots.
set -eu
PATH=$PATH:/usr/sbin:/sbin
target=$(realpath -m "$1")
work=$target.new
rm -rf "$work"
mkdir -p "$work/lists/partial" "$work/cache" "$work/initrd/bin" "$work/initrd/modules"
cd "$work"

# Package lists of our own need no root, and are never stale.
private() {
	program=$1
	shift
	"$program" -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User="$(id -un)" "$@"
}
private apt-get -qq update

# Debian 12's default kernel has no TCX, but it offers 6.12 too. In Debian 13 that is the default.
for series in linux-image-6.12-amd64 linux-image-amd64; do
	image=$(private apt-cache depends $series 2>/dev/null | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
	[ -z "$image" ] || break
done
if [ -z "$image" ]; then
	echo "The stock kernel's tests need Debian 12 or later on amd64; elsewhere, run them in a Debian container." >&2
	exit 1
fi
echo "Unpacking $image into $1"
private apt-get -qq download "$image" busybox-static ifupdown2
# Proxmox builds its bridges with ifupdown2. Installed, it would take over this machine's own network.
dpkg-deb --extract ./ifupdown2_*.deb ifupdown2
rm ./ifupdown2_*.deb
/usr/bin/python3 -m compileall -q -s ifupdown2 -p / ifupdown2/usr/share/ifupdown2
for package in ./*.deb; do
	dpkg-deb --extract "$package" root
done
# A layer over /usr for guests that boot systemd. This machine may lack udev, and the three must be of one version.
mkdir -p init/usr/bin init/usr/sbin init/usr/lib
ln -s usr/bin usr/sbin usr/lib init
private apt-get -qq download systemd libsystemd-shared udev
for package in ./*systemd*.deb ./udev_*.deb; do
	dpkg-deb --fsys-tarfile "$package" | tar -C init --keep-directory-symlink -x
done
[ -d root/lib/modules ] || ln -s usr/lib root/lib
release=${image#linux-image-}
mv "root/boot/vmlinuz-$release" vmlinuz
depmod -b root "$release"

# Emulation makes unpacking slow, so the modules that scenarios load are unpacked here.
find root/lib/modules/ -name '*.ko.xz' \( -path '*/kernel/net/*' -o -path '*/kernel/crypto/*' -o -path '*/kernel/lib/*' -o -path '*/kernel/fs/9p/*' \
	-o -path '*/kernel/fs/netfs/*' -o -path '*/drivers/virtio/*' -o -name 'e1000.*' -o -name 'vmxnet3.*' -o -name 'bonding.*' -o -name 'ipvlan.*' -o -name 'geneve.*' \
	-o -name 'overlay.*' -o -name 'usbcore.*' -o -name 'xhci-*' \) -exec unxz {} +
depmod -b root "$release"

cp "$(find root -path '*bin/busybox')" initrd/bin/
modprobe -d root -S "$release" --show-depends -a virtio_pci 9pnet_virtio 9p | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >boot-modules
number=10
while read -r module; do
	number=$((number + 1))
	cp "$module" "initrd/modules/$number-${module##*/}"
done <boot-modules

# The machine's files become the guest's, read-only. All that the guest writes stays in its memory.
cat >initrd/init <<'INIT'
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mkdir /machine /job
options=trans=virtio,cache=loose,msize=512000,ro
mount -t 9p -o $options machine /machine
mount -t proc proc /machine/proc
mount -t sysfs sysfs /machine/sys
mount -t devtmpfs devtmpfs /machine/dev
mount -t tmpfs tmpfs /machine/run
mkdir /machine/run/job
mount -t 9p -o $options job /machine/run/job
exec switch_root /machine /bin/sh /run/job/run
INIT
chmod +x initrd/init
(cd initrd && find . | bin/busybox cpio -o -H newc 2>/dev/null) >initrd.img

rm -rf ./*.deb lists cache initrd boot-modules "$target"
mv "$work" "$target"
