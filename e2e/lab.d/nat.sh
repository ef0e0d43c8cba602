# The host `nat` stands between the cluster edge and the rest of the lab, as an office's router does.
# Connections leave with its address. None gets in, except the admin's to edge's API server.

make_nat() {
  local family network admins api
  add_host nat 1
  ip -n nat link add inside address 02:00:00:00:00:02 up type bridge mcast_snooping 0
  for family in 4 6; do
    network=$(plan edge-wire "$family")
    ip -n nat address add "$(plan nat-inside "$family")/${network#*/}" dev inside
  done
  add_route nat routed router
  # The lab's commands run on router, and its tests on client.
  add_route router edge-wire nat
  add_route client edge-wire nat
  admins="{ $(plan router 4), $(plan client 4) }" api=$(plan edge-api 4)
  on nat nft -f - <<END
table inet nat {
  # The admin's connections have no mapping, so they outlive the command forget.
  chain admin {
    type filter hook prerouting priority raw
    ip saddr $admins ip daddr $api tcp dport 6443 notrack
    ip daddr $admins ip saddr $api tcp sport 6443 notrack
  }
  chain passing {
    type filter hook forward priority filter; policy drop
    ct state { established, related, untracked } accept
    iifname inside ct state new accept
    # If the machine filters bridged packets, those between edge's own hosts pass here too.
    iifname inside oifname inside accept
  }
  # A packet with no mapping gets no reset, so each end has to notice the silence by itself.
  chain arriving {
    type filter hook input priority filter
    iifname eth0 meta l4proto { tcp, udp } drop
  }
  chain leaving {
    type nat hook postrouting priority srcnat
    iifname inside oifname eth0 masquerade fully-random
  }
}
END
  # Otherwise the next packet of a forgotten connection would get a new mapping.
  on nat sysctl -qw net.netfilter.nf_conntrack_tcp_loose=0
}

lab_forget() {
  (($# == 0)) || misused
  on nat conntrack --flush 2>/dev/null
}
