# Shows what the lab is doing. A dump goes on past errors: it is wanted most when things are broken.

lab_status() {
  local cluster daemon
  for daemon in "$state"/logs/*; do daemon_runs "${daemon##*/}" || echo "${daemon##*/} is not running"; done
  for cluster in $(plan clusters); do show "$cluster" get nodes,pods --all-namespaces --output wide; done
}

lab_logs() {
  if (($# == 0)); then
    ls "$state/logs"
  else
    [[ -f $state/logs/$1 ]] || die "no daemon '$1'; 'e2e/lab logs' lists them"
    cat "$state/logs/$1"
  fi
}

show() {
  printf '\n=== %s\n' "$*"
  kube "$@" --request-timeout 10s 2>&1 || true
}

show_pod_logs() {
  local pod restarts
  while read -r pod restarts; do
    show "$1" -n "$2" logs "$pod" --all-containers --tail "${FAIRLEAD_LOG_LINES:-60}"
    [[ $restarts != *[1-9]* ]] || show "$1" -n "$2" logs "$pod" --all-containers --tail 20 --previous
  done < <(kube "$1" -n "$2" get pods --request-timeout 10s --no-headers \
    --output 'custom-columns=:metadata.name,:status.containerStatuses[*].restartCount')
}

dump_namespace() {
  show "$1" -n "$2" get pods,services,endpointslices --output wide
  show "$1" -n "$2" get events
  show "$1" -n "$2" get services --output yaml
  show "$1" -n "$2" get ingresses --output yaml
  [[ $1 == hub ]] || show "$1" -n "$2" get gateway-api --output yaml
  [[ $1 == hub ]] || show hub -n "tenant-$1" get fairlead --selector "fairlead.dev/origin-namespace=$2" --output yaml
  [[ $1 == hub ]] || show "$1" -n "$system_namespace" get publishedservices,importlisteners
  show_pod_logs "$1" "$2"
}

dump_fairlead() {
  local cluster namespace
  show hub get fairlead --all-namespaces --output wide
  show hub get pods,services,endpointslices --all-namespaces --output wide
  for cluster in $(plan clusters); do
    show "$cluster" get events --all-namespaces --field-selector type=Warning,reason!=CgroupV1
    show_pod_logs "$cluster" "$system_namespace"
  done
  for namespace in $(kube hub get namespaces --request-timeout 10s --output name | grep -o 'tenant-.*'); do
    show_pod_logs hub "$namespace"
  done
}

lab_dump() {
  case $# in
    0) dump_fairlead ;;
    2) require_cluster "$1" && dump_namespace "$1" "$2" ;;
    *) misused ;;
  esac
}
