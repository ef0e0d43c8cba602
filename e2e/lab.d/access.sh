# Runs the caller's commands in the lab.

# Points kubectl and helm at a cluster, and keeps their files out of the caller's home.
use_cluster() {
  require_cluster "$1"
  export KUBECONFIG=$state/$1/kubeconfig KUBECACHEDIR=$state/$1/kubectl
  export HELM_CACHE_HOME=$state/helm HELM_CONFIG_HOME=$state/helm HELM_DATA_HOME=$state/helm
}

as_admin() { (use_cluster "$1" && exec "${@:2}"); }
kube() { as_admin "$1" kubectl "${@:2}"; }

lab_kubectl() {
  (($#)) || misused
  use_cluster "$1"
  exec kubectl "${@:2}"
}

lab_helm() {
  (($#)) || misused
  use_cluster "$1"
  exec helm "${@:2}"
}

lab_exec() {
  local network
  [[ $# -ge 3 && $2 == -- ]] || misused
  if [[ $1 == */*/* ]]; then
    network=/proc/$(pod_pid "${1%%/*}" "${1#*/}" sandbox)/ns/net
  else
    require_host "$1"
    network=/run/netns/$1
  fi
  exec nsenter "--net=$network" -- "${@:3}"
}

lab_pid() {
  [[ $# == 2 && $2 == */* ]] || misused
  pod_pid "$1" "$2" container
}

# pod_pid CLUSTER NAMESPACE/POD sandbox|container: asks containerd, which answers with the API down.
pod_pid() {
  local node id filter
  require_cluster "$1"
  filter="labels.\"io.kubernetes.pod.namespace\"==\"${2%/*}\",labels.\"io.kubernetes.pod.name\"==\"${2#*/}\""
  for node in $(plan "$1-nodes"); do
    for id in $(node_ctr "$node" containers list --quiet "$filter,labels.\"io.cri-containerd.kind\"==$3"); do
      if node_ctr "$node" tasks list | awk -v id="$id" '$1 == id && $3 == "RUNNING" { print $2 }' | grep .; then
        return
      fi
    done
  done
  die "no pod $2 is running in $1"
}
