# What `up --interop` adds to the clusters: the programs that Fairlead usually runs beside. See docs/lab.md.

readonly interop_programs=$state/bin/interop

# The clusters that run cert-manager and external-dns: one tenant for each transport, and the management cluster.
readonly clusters_with_names="hub east edge"

# FRR, Knot and iptables look for their parts at fixed paths. Only the lab's mount namespace sees them there.
mount_interop_packages() {
  mount -t overlay -o "ro,lowerdir=$(realpath "$interop_programs/packages/usr"):/usr" packages /usr
}

start_interop_programs() {
  say "starting the registry, Knot, Pebble, FRR, kube-router, cert-manager and external-dns"
  make_interop_network
  start_registry
  start_knot
  start_pebble
  start_router_frr
  pack_metallb_images
  pack_image acmesolver acmesolver "$interop_programs/cert-manager/acmesolver"
  for_each "$(all_nodes)" start_kube_router
  for_each "$clusters_with_names" start_external_dns
  for_each "$clusters_with_names" start_cert_manager
}

make_interop_network() {
  local host
  add_host infra 0
  # Pebble validates from infra, and cert-manager checks a challenge from its cluster's API host first.
  for host in infra hub-api east-api; do add_route "$host" routed router; done
  add_route edge-api routed nat-inside
  for host in client infra hub-api; do add_route "$host" bgp-pool router; done
}

start_on_infra() { start_daemon "$1" nsenter --net=/run/netns/infra "${@:2}"; }

# Only its controller for NetworkPolicies. Pods and Services keep the lab's routes and kube-proxy.
# Only IPv4: for IPv6, this version writes rules that name its address sets wrongly, and iptables refuses them.
start_kube_router() {
  local cluster
  cluster=$(cluster_of "$1")
  start_daemon "$1-kube-router" "$self" --inside enter_node "$1" "$interop_programs/kube-router/kube-router" \
    --kubeconfig "$state/$cluster/kubeconfig" --hostname-override "$1" \
    --run-firewall --run-router=false --run-service-proxy=false --enable-cni=false \
    --service-cluster-ip-range "$(plan "$cluster-services" 4)"
  await "kube-router on $1" on "$1" iptables --list-rules KUBE-ROUTER-FORWARD
}

# create_crds CLUSTER FILE|FOLDER
create_crds() {
  kube "$1" create --validate=false --filename "$2" >/dev/null
  await "the CRDs in $2" kube "$1" wait --filename "$2" --for condition=Established --timeout 10s
}
