# FRR in the interop lab: on the router, and on the hub's nodes for MetalLB's speakers.

# On a node. The speaker writes FRR's configuration here, and signals the reloader that it finds here.
readonly reloader_folder=/var/lib/frr-reloader

start_router_frr() {
  mkdir -p "$state/router/frr/etc/frr"
  router_frr_config >"$state/router/frr/etc/frr/frr.conf"
  start_daemon router-frr unshare --mount "$self" --inside run_frr router
  await_frr router
}

start_node_frr() {
  rm -rf "$state/$1/frr"
  start_daemon "$1-frr" "$self" --inside enter_node "$1" unshare --mount "$self" --inside run_frr "$1"
  await_frr "$1"
}

await_frr() { await "FRR on $1" test -e "$state/$1/frr/started"; }

# The whole process group, and gently, so that bgpd withdraws its routes.
stop_node_frr() {
  if daemon_runs "$1-frr"; then kill -TERM -- "-$(daemon_pid "$1-frr")"; fi
  await "the end of FRR on $1" daemon_ended "$1-frr"
  rm -f "$state/pids/$1-frr" "$state/logs/$1-frr"
}

# The router offers BFD to every node. A session whose node does not take it up runs on BGP's timers alone.
router_frr_config() {
  local family node
  cat <<END
router bgp $(plan router-asn)
 bgp router-id $(plan router 4)
 no bgp ebgp-requires-policy
 no bgp default ipv4-unicast
END
  for family in 4 6; do
    printf ' neighbor nodes%s %s\n' "$family" peer-group "$family" "remote-as $(plan hub-asn)" "$family" passive "$family" bfd
    for node in $(plan hub-nodes); do echo " neighbor $(plan "$node" "$family") peer-group nodes$family"; done
    printf ' %s\n' "address-family ipv$family unicast" " neighbor nodes$family activate" exit-address-family
  done
}

# In a mount namespace of its own, since FRR and its reloader have fixed paths and want a user and groups.
run_frr() {
  local home=$state/$1/frr daemon options
  mkdir -p "$home"/{etc/frr,work,run} /run/frr
  cp -r "$interop_programs/packages/etc/pam.d" "$home/etc"
  touch "$home/etc/frr/frr.conf"
  echo "service integrated-vtysh-config" >"$home/etc/frr/vtysh.conf"
  { grep -v '^frr' /etc/passwd && echo "frr:x:0:0::/:/bin/false"; } >"$home/etc/passwd"
  { grep -v '^frr' /etc/group && printf '%s:x:0:frr\n' frr frrvty; } >"$home/etc/group"
  mount -t overlay -o "lowerdir=/etc,upperdir=$home/etc,workdir=$home/work" frr /etc
  mount --bind "$home/run" /run/frr
  mount -t tmpfs frr /var/tmp
  mount -t tmpfs frr /var/log
  trap wait TERM
  for daemon in zebra bgpd bfdd; do
    options=(--vty_port 0 --log stdout)
    # As in MetalLB's pods, a node's bgpd only dials.
    [[ $daemon != bgpd || $1 == router ]] || options+=(--bgp_port 0)
    "/usr/lib/frr/$daemon" "${options[@]}" &
    await "$daemon on $1" vtysh --daemon "$daemon" --command "show version"
  done
  vtysh --boot
  if [[ $1 != router ]]; then
    mkdir -p "$reloader_folder"
    SHARED_VOLUME=$reloader_folder bash "$interop_programs/metallb/frr-reloader.sh" &
  fi
  touch "$home/started"
  wait
}
