#!/bin/sh
# The guest's first process runs this to become systemd. The new root has the machine's programs, but none of its
# settings, services or installed packages, and all that is written to it stays in memory.
set -eu
cd /tmp
mkdir -p root /run/layer/upper /run/layer/work
mount -t tmpfs -o mode=755 tmpfs root
cd root
mkdir -p usr etc/systemd/system dev proc sys run root home var/lib/dpkg/info var/lib/dpkg/updates var/log old
mkdir -m 1777 tmp var/tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
ln -s ../run var/run
mount -t overlay -o lowerdir=/run/init/usr:/usr,upperdir=/run/layer/upper,workdir=/run/layer/work overlay usr

rm -rf usr/lib/systemd/system/*.wants usr/lib/systemd/system/lightpath-* usr/lib/systemd/*-generators
mkdir -p usr/lib/modules
mount --bind /run/kernel/lib/modules usr/lib/modules
mount -t tmpfs tmpfs usr/local
# These rules load an adapter's driver, and give it its group and its name. Others would change the links of a test.
mount -t tmpfs tmpfs usr/lib/udev/rules.d
for rule in 50-udev-default 60-serial 80-drivers; do
	cp /run/init/usr/lib/udev/rules.d/$rule.rules usr/lib/udev/rules.d
done

cp /usr/share/base-passwd/passwd.master etc/passwd
cp /usr/share/base-passwd/group.master etc/group
cp /etc/ld.so.cache /usr/lib/os-release etc
tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
: >var/lib/dpkg/status
cat >etc/systemd/system/job.service <<'UNIT'
[Unit]
Wants=systemd-journald.service systemd-udevd.service
After=systemd-journald.service systemd-udevd.service
FailureAction=reboot-immediate

[Service]
ExecStart=/bin/sh -c 'exec /bin/sh /run/job/job >/dev/ttyS0 2>&1'
UNIT

for dir in dev proc sys run; do
	mount --rbind /$dir $dir
done
pivot_root . old
umount --lazy /old
exec /usr/lib/systemd/systemd --unit=job.service --show-status=no
