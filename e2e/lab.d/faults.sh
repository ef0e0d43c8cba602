# Ways to break the lab on purpose, and to repair it.

# The controllers go with the API server, as elected ones exit when they lose their Lease. Left running with stale
# caches, they would take every node for lost.
lab_control() {
  local daemon
  if [[ $# == 3 && $3 == metallb ]]; then
    control_metallb "$1" "$2"
    return
  fi
  [[ $# == 3 && $3 == apiserver ]] || misused
  require_cluster "$2"
  if [[ $1 != start ]]; then
    for daemon in apiserver controller-manager scheduler; do kill_daemon "$2-$daemon"; done
  fi
  [[ $1 != stop ]] || return 0
  await_apiserver "$2"
  daemon_runs "$2-controller-manager" || start_controllers "$2"
}

lab_compact() {
  local revision
  (($# == 1)) || misused
  require_cluster "$1"
  # The write makes a new revision: etcd refuses to compact the same one twice.
  revision=$(on "$1-api" etcdctl put /lab/compacted now --write-out json | jq .header.revision)
  on "$1-api" etcdctl compact --physical "$revision"
}

# From here, the parent of the pod's PID namespace, SIGKILL and SIGSTOP reach even its PID 1.
lab_signal() {
  local pid
  (($# == 3)) || misused
  pid=$(lab_pid "$1" "$2")
  kill -s "$3" "$pid"
}

# The host's link stays up, so its packets vanish with no warning to either side.
lab_cut() { set_bridge_ports cut "$@"; }

lab_mend() {
  local host
  set_bridge_ports mend "$@"
  # Neighbours that gave up on the host would otherwise take seconds to ask again.
  for host in $(all_hosts); do ip -n "$host" neighbour flush dev eth0 nud failed nud incomplete; done
}

# set_bridge_ports cut|mend HOST…
set_bridge_ports() {
  local host switch bridge
  (($# > 1)) || misused
  for host in "${@:2}"; do
    require_host "$host"
    [[ $host != router ]] || die "the router holds the link, and cannot be unplugged from it"
    read -r switch bridge <<<"$(switch_of "$host")"
    if [[ $1 == cut ]]; then
      ip -n "$switch" link set dev "$host" nomaster
    else
      ip -n "$switch" link set dev "$host" master "$bridge"
    fi
  done
}
