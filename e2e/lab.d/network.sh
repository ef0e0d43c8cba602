# One link joins all hosts but those behind the NAT, and none has a default route. The holder's own network
# is the host `router`, which has the link's bridge and spreads load balancer addresses over the hub's nodes.

on() { nsenter "--net=/run/netns/$1" "${@:2}"; }

# New network namespaces inherit some of these from the machine. All hosts share a link, so
# redirects would let traffic skip the hops that tests are about.
tune_host() {
  on "$1" sysctl -qw \
    net.ipv4.conf.{all,default}.{rp_filter,send_redirects,accept_redirects}=0 \
    net.ipv6.conf.{all,default}.{disable_ipv6,accept_dad,accept_redirects,accept_ra}=0 \
    net.ipv4.ip_forward="$2" net.ipv6.conf.all.forwarding="$2"
  ip -n "$1" link set lo up
}

# add_addresses HOST KEY [IPV6 OPTIONS…]
add_addresses() {
  local wire4 wire6
  read -r wire4 wire6 <<<"$(plan "$(wire_of "$1")")"
  ip -n "$1" address add "$(plan "$2" 4)/${wire4#*/}" dev eth0
  ip -n "$1" address add "$(plan "$2" 6)/${wire6#*/}" dev eth0 nodad "${@:3}"
}

# A deprecated address is used only by those who ask for it, as a second IPv4 address is.
add_further_addresses() { add_addresses "$1" "$2" preferred_lft 0; }

add_route() {
  local family
  for family in 4 6; do ip -n "$1" "-$family" route add "$(plan "$2" "$family")" via "$(plan "$3" "$family")"; done
}

# Prints "HOST BRIDGE": where the other end of a host's cable is plugged in.
switch_of() { if is_behind_nat "$1"; then echo nat inside; else echo router eth0; fi; }

# add_host HOST FORWARDING
add_host() {
  local switch bridge
  read -r switch bridge <<<"$(switch_of "$1")"
  ip netns add "$1"
  tune_host "$1" "$2"
  ip -n "$switch" link add name "$1" master "$bridge" up type veth peer name eth0 netns "$1"
  ip -n "$1" link set eth0 up
  add_addresses "$1" "$1"
  if is_behind_nat "$1"; then add_route "$1" wire nat-inside; fi
}

make_router() {
  local family node hops table
  ip netns attach router 1
  tune_host router 1
  ip link add eth0 address 02:00:00:00:00:01 up type bridge mcast_snooping 0
  add_addresses router router
  sysctl -qw net.ipv{4,6}.fib_multipath_hash_policy=1
  for family in 4 6; do
    hops=() table=100
    for node in $(plan hub-nodes); do
      hops+=(nexthop via "$(plan "$node" "$family")")
      ip "-$family" route add "$(plan routed "$family")" via "$(plan "$node" "$family")" table $((++table))
      ip "-$family" rule add from "$(plan "client-via-$node" "$family")" table "$table"
    done
    ip "-$family" route add "$(plan routed "$family")" "${hops[@]}"
  done
}

make_client() {
  local node
  add_host client 0
  for node in $(plan hub-nodes); do add_further_addresses client "client-via-$node"; done
  add_route client routed router
}

make_node_network() {
  local node=$1 cluster peer family
  cluster=$(cluster_of "$node")
  add_host "$node" 1
  if planned "$node-spare"; then add_further_addresses "$node" "$node-spare"; fi
  for peer in $(plan "$cluster-nodes"); do
    [[ $peer == "$node" ]] || add_route "$node" "$peer-pods" "$peer"
  done
  if is_behind_nat "$node"; then
    add_route "$node" routed nat-inside
  elif [[ $cluster != hub ]]; then
    add_route "$node" routed router
  fi
  # The node's own programs need some route to an address before kube-proxy can translate it.
  # Forwarded packets must not have one, so that an address with no Service fails at once.
  for family in 4 6; do
    ip -n "$node" "-$family" rule add iif lo table 100
    ip -n "$node" "-$family" route add "$(plan "$cluster-services" "$family")" dev eth0 table 100
    [[ $cluster != hub ]] || ip -n "$node" "-$family" route add "$(plan routed "$family")" dev eth0 table 100
  done
  on "$node" nft -f - <<END
table inet lab {
  chain leave-cluster {
    type nat hook postrouting priority srcnat + 10
    ip saddr $(plan "$cluster-pods" 4) ip daddr != $(plan "$cluster-pods" 4) masquerade
    ip6 saddr $(plan "$cluster-pods" 6) ip6 daddr != $(plan "$cluster-pods" 6) masquerade
  }
}
END
}

make_network() {
  local cluster
  make_router
  make_client
  make_nat
  for cluster in $(plan clusters); do add_host "$cluster-api" 0; done
  for_each "$(all_nodes)" make_node_network
}
