#!/bin/sh
# Installs the Debian or Ubuntu packages that the tests lack. Starts and enables no service.
# With the argument `bench`, it adds those that only the benchmarks need.
set -eu
PATH=$PATH:/usr/sbin:/sbin

missing=
while read -r package proof; do
	case $proof in
	/*) [ -e "$proof" ] || missing="$missing $package" ;;
	*) command -v "$proof" >/dev/null || missing="$missing $package" ;;
	esac
done <<LIST
gcc gcc
libc6-dev /usr/include/stdio.h
clang clang
llvm llvm-strip
libbpf-dev /usr/include/bpf/bpf_helpers.h
shellcheck shellcheck
iperf3 iperf3
iproute2 tc
iputils-ping ping
nftables nft
ethtool ethtool
rsync rsync
curl curl
openmpi-bin mpirun.openmpi
libopenmpi-dev /usr/share/doc/libopenmpi-dev
mptcpize mptcpize
openvswitch-switch ovs-vswitchd
netconfd netconfd
dnsmasq-base dnsmasq
keepalived keepalived
containernetworking-plugins /usr/lib/cni/ptp
jq jq
etcd-server etcd
npm npm
chromium chromium
fonts-liberation /usr/share/doc/fonts-liberation
prometheus promtool
tmux tmux
snmpd snmpd
systemd systemd-analyze
rpm rpm
man-db man
git git
qemu-system-x86 qemu-system-x86_64
kmod depmod
python3 /usr/bin/python3
xz-utils unxz
wireguard-tools wg
umoci umoci
skopeo skopeo
crun crun
openssl openssl
tshark tshark
LIST
if [ "${1:-}" = bench ] && [ ! -e /usr/lib/frr/ospfd ]; then
	missing="$missing frr"
fi
if [ "${1:-}" = bench ] && ! command -v rpc.nfsd >/dev/null; then
	missing="$missing nfs-kernel-server"
fi
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
	echo "The tests need these Debian packages, or your system's equivalents:$missing" >&2
	exit 1
fi
echo "Installing what the tests need:$missing"

enabled_units() {
	find /etc/systemd/system -type l \( -path '*.wants/*' -o -path '*.requires/*' \) 2>/dev/null || true
	find /etc/rc[2-5].d -type l -name 'S*' 2>/dev/null || true
}
enabled_before=$(enabled_units)
# Package scripts ask this file before they start a service.
policy=/usr/sbin/policy-rc.d
[ ! -e $policy ] || mv $policy $policy.lightpath

restore() {
	rm -f $policy
	[ ! -e $policy.lightpath ] || mv $policy.lightpath $policy
	enabled_units | while read -r unit; do
		echo "$enabled_before" | grep -qxF "$unit" || rm "$unit"
	done
}
trap restore EXIT
trap 'exit 1' INT TERM
printf '#!/bin/sh\nexit 101\n' >$policy
chmod 755 $policy

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
apt-get update -qq
# shellcheck disable=SC2086 # The list is meant to be split.
apt-get install -y -qq --no-install-recommends $missing
