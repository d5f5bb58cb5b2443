#!/bin/sh
# Checks the Helm chart with helm and Kubernetes' own API server, and renders it anew for the tests.
# PODMONITOR_CRD may name the Prometheus Operator's file for that kind, which is otherwise only rendered.
set -eu
cd "$(dirname "$0")/.."
helm_version=4.2.0
kubernetes_version=1.34.3
programs=$PWD/.tools/helm-$helm_version-kubernetes-$kubernetes_version
chart=packaging/helm/lightpath

fail() {
	echo "chart: $*" >&2
	exit 1
}

if [ "${1:-}" != --isolated ]; then
	if [ ! -x "$programs/bin/kube-apiserver" ]; then
		command -v micromamba >/dev/null || fail "micromamba is missing; install it, since helm and Kubernetes come from conda-forge"
		echo "Installing helm $helm_version and Kubernetes $kubernetes_version into .tools"
		micromamba create -q -y -p "$programs" -c conda-forge \
			kubernetes-helm=$helm_version kubernetes-server=$kubernetes_version kubernetes-client=$kubernetes_version
	fi
	# The servers get a loopback of their own, and cannot outlive this script.
	exec unshare --map-root-user --net --pid --kill-child tools/chart.sh --isolated
fi

PATH=$programs/bin:$PATH:/usr/sbin:/sbin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
# Nothing of the user's own clusters is read.
for variable in $(env | sed -n 's/^\(HELM_[A-Z_]*\)=.*/\1/p'); do
	unset "$variable"
done
export HOME="$work" KUBECONFIG="$work/kubeconfig"

refuses() {
	reason=$1
	shift
	if helm template $chart --set image.tag=test "$@" >"$work/refusal" 2>&1; then
		fail "$* was accepted"
	fi
	grep -q "$reason" "$work/refusal" || fail "$* was refused for another reason: $(cat "$work/refusal")"
}

start_servers() {
	ip link set lo up
	etcd --data-dir "$work/etcd" >"$work/etcd.log" 2>&1 &
	openssl genrsa -out "$work/accounts.key" 2048 2>/dev/null
	token=$(openssl rand -hex 16)
	echo "$token,test,test,system:masters" >"$work/tokens"
	kube-apiserver --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
		--etcd-servers http://127.0.0.1:2379 --cert-dir "$work" --token-auth-file "$work/tokens" \
		--service-cluster-ip-range 198.18.0.0/24 --service-account-issuer test \
		--service-account-key-file "$work/accounts.key" --service-account-signing-key-file "$work/accounts.key" \
		>"$work/apiserver.log" 2>&1 &
	{
		kubectl config set-cluster test --server https://127.0.0.1:6443 --certificate-authority "$work/apiserver.crt"
		kubectl config set-credentials test --token "$token"
		kubectl config set-context test --cluster test --user test --namespace lightpath
		kubectl config use-context test
	} >/dev/null
	deadline=$(($(date +%s) + 120))
	until kubectl get --raw /readyz >/dev/null 2>&1; do
		[ "$(date +%s)" -lt $deadline ] || fail "the API server did not start: $(tail -n 5 "$work/apiserver.log")"
		sleep 1
	done
}

# The server refuses unknown fields only when it is asked to. The upgrade then shows that no fixed field changes.
installs() {
	helm lint --quiet --strict $chart --set image.tag=test "$@"
	helm template strict $chart --namespace lightpath --set image.tag=test "$@" >"$work/objects.yaml"
	kubectl apply --dry-run=server --validate=strict --warnings-as-errors -f "$work/objects.yaml"
	helm upgrade --install lightpath $chart --set image.tag=test "$@" >/dev/null
}

refuses 'image.tag is not set' --set image.tag=
refuses 'metrics.listen=node' --set podMonitor.enabled=true
refuses /metrics/listen --set metrics.listen=everywhere
refuses /metrics/port --set metrics.port=80
refuses /config/key_file --set config.key_file=other.key
refuses /ports --set-json 'ports=[]'
refuses /maxUnavailable --set maxUnavailable=0
refuses "'port' not allowed" --set port=eth1

start_servers
kubectl create namespace lightpath
kubectl label namespace lightpath pod-security.kubernetes.io/enforce=privileged
installs
installs --values packaging/helm/lab.yaml
installs --set metrics.listen=node,podNames=false,maxUnavailable=25%,priorityClassName=system-node-critical \
	--set 'ports={eth1,eth2},imagePullSecrets[0].name=registry,podAnnotations.team=storage,tolerations=null'
monitored=metrics.listen=node,podMonitor.enabled=true,podMonitor.labels.release=prometheus
if [ -n "${PODMONITOR_CRD:-}" ]; then
	kubectl create -f "$PODMONITOR_CRD"
	kubectl wait --for condition=established -f "$PODMONITOR_CRD"
	installs --set $monitored
else
	helm template $chart --set image.tag=test,$monitored --show-only templates/podmonitor.yaml >/dev/null
	echo "chart: without PODMONITOR_CRD, the PodMonitor was not held against its schema"
fi
helm uninstall lightpath

cd packaging/helm
helm template lightpath lightpath --namespace lightpath --values lab.yaml >rendered.yaml
find lightpath lab.yaml rendered.yaml -type f | LC_ALL=C sort | xargs sha256sum >rendered.sum
echo "ok chart"
