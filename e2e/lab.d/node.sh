# A node: containerd, kubelet and kube-proxy, sharing mount and cgroup namespaces of their own.

node_ctr() { ctr --address "$state/$1/containerd.sock" --namespace k8s.io "${@:2}"; }

start_runtime() {
  local node=$1 image images=(pause echo)
  mkdir -p "$state/$node/cni"
  configure_runtime "$node"
  start_daemon "$node-containerd" "$self" --inside isolate_node "$node"
  await "containerd on $node" test -S "$state/$node/containerd.sock"
  [[ $(cluster_of "$node") != hub ]] || images+=(envoy)
  for image in "${images[@]}"; do import_image "$node" "$image"; done
  [[ $(cluster_of "$node") != edge ]] || import_sign_in_images "$node"
}

isolate_node() {
  join_node_cgroup "$1"
  exec nsenter "--net=/run/netns/$1" unshare --mount --cgroup --uts "$self" --inside run_runtime "$1"
}

run_runtime() {
  local node=$1 folder setting
  echo "$node" >/proc/sys/kernel/hostname
  mount_node_cgroups
  # These programs write to fixed paths here, whatever they are told.
  mkdir -p /run/containerd
  for folder in /var/lib /var/log /run/containerd /run/netns; do mount -t tmpfs -o mode=755 node "$folder"; done
  # The kubelet sets these for the whole machine. It gets copies.
  for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
    cat "/proc/sys/$setting" >"$state/$node/sysctl-${setting##*/}"
    mount --bind "$state/$node/sysctl-${setting##*/}" "/proc/sys/$setting"
  done
  mount --make-rshared /
  exec containerd --config "$state/$node/containerd.toml"
}

configure_runtime() {
  local home=$state/$1
  cat >"$home/containerd.toml" <<END
version = 2
root = "$home/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = "$home/containerd.sock"

# From containerd 2 on, every node would listen on the same socket for this.
[plugins."io.containerd.nri.v1.nri"]
disable = true

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$(image_name pause)"
restrict_oom_score_adj = true
# containerd would load its profile into the machine's kernel.
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "$state/registry/hosts"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$state/bin"
conf_dir = "$home/cni"
END
  jq --null-input --arg pods "$(plan "$1-pods")" '{
    cniVersion: "0.4.0",
    name: "pods",
    plugins: [{
      type: "ptp",
      ipam: {
        type: "host-local",
        ranges: ($pods | split(" ") | map([{subnet: .}])),
        routes: [{dst: "0.0.0.0/0"}, {dst: "::/0"}]
      }
    }]
  }' >"$home/cni/pods.conflist"
}

configure_kubelet() {
  local home=$state/$1
  cat >"$home/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$home/containerd.sock
volumePluginDir: $home/volume-plugins
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
clusterDomain: cluster.local
clusterDNS: [$(plan "$(cluster_of "$1")-api" 4)]
resolvConf: ""
maxPods: 250
# Also how soon a changed Secret reaches a pod's volume.
syncFrequency: 5s
kubeAPIQPS: 500
kubeAPIBurst: 1000
makeIPTablesUtilChains: false
# The nodes share a machine, so none of them may budget or reclaim its resources.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}
END
}

proxy_mode() { if is_interop; then echo iptables; else echo nftables; fi; }

kube_proxy_has_rules() {
  if is_interop; then
    on "$1" iptables --table nat --list-rules KUBE-SERVICES
  else
    on "$1" nft list chain ip kube-proxy services
  fi
}

configure_kube_proxy() {
  local cluster
  cluster=$(cluster_of "$1")
  cat >"$state/$1/kube-proxy.yaml" <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: $(proxy_mode)
hostnameOverride: $1
clientConnection: {kubeconfig: $state/$cluster/kubeconfig, qps: 100, burst: 200}
clusterCIDR: "$(plan_commas "$cluster-pods")"
nodePortAddresses: ["$(plan "$(wire_of "$1")" 4)", "$(plan "$(wire_of "$1")" 6)"]
# Zero would mean the default, a second. With thousands of Services, anything less takes the whole processor.
$(proxy_mode): {minSyncPeriod: $(by_width 50ms 1s)}
oomScoreAdj: 0
# The size of the connection table belongs to the machine.
conntrack: {maxPerCore: 0}
END
}

register_node() {
  local zones=(none zone-a zone-b)
  kube "$(cluster_of "$1")" create --validate=false --filename - >/dev/null <<END
apiVersion: v1
kind: Node
metadata:
  name: $1
  labels:
    kubernetes.io/hostname: $1
    topology.kubernetes.io/zone: ${zones[${1##*-}]}
spec:
  podCIDR: $(plan "$1-pods" 4)
  podCIDRs: ["$(plan "$1-pods" 4)", "$(plan "$1-pods" 6)"]
END
}

join_node() {
  local node=$1 cluster enter
  cluster=$(cluster_of "$node")
  configure_kubelet "$node"
  configure_kube_proxy "$node"
  register_node "$node"
  enter=("$self" --inside enter_node "$node")
  start_daemon "$node-kubelet" "${enter[@]}" kubelet --config "$state/$node/kubelet.yaml" \
    --kubeconfig "$state/$cluster/kubeconfig" --node-ip "$(plan_commas "$node")" --housekeeping-interval 60s
  kube "$cluster" wait "node/$node" --for condition=Ready --timeout 240s >/dev/null
  # Only now does the Node have the addresses from which kube-proxy learns its IP families.
  if is_wide; then enter=("$self" --inside enter_node_last_in_line "$node"); fi
  start_daemon "$node-kube-proxy" "${enter[@]}" kube-proxy --config "$state/$node/kube-proxy.yaml"
  await "kube-proxy on $node" kube_proxy_has_rules "$node"
}

enter_node() {
  local pid
  pid=$(daemon_pid "$1-containerd")
  join_cgroups_of "$pid"
  exec nsenter --target "$pid" --net --mount --cgroup --uts "${@:2}"
}

# With thousands of Services, kube-proxy would starve the API servers, which elsewhere have machines of their own.
enter_node_last_in_line() {
  # Where the kernel schedules by session, a process's own priority counts only within its session.
  [[ ! -e /proc/$$/autogroup ]] || echo 19 >"/proc/$$/autogroup"
  exec nice -n 19 nsenter --target "$(daemon_pid "$1-containerd")" --net --mount --uts "${@:2}"
}
