# The interop lab's public DNS: Knot, with a zone CLUSTER.lab.test that each cluster's external-dns updates by RFC 2136.

nameserver() { echo "$(plan infra 4):53"; }
zone_of() { echo "$1.lab.test"; }

# Each cluster has a TSIG key of its own name, which opens only its own zone.
tsig_secret() { cat "$state/knot/$1.key"; }

start_knot() {
  local home=$state/knot cluster zone
  mkdir -p "$home"
  cat >"$home/knot.conf" <<END
server:
  rundir: $home
  listen: $(plan infra 4)@53
database:
  storage: $home
log:
  - target: stderr
    any: notice
END
  for cluster in $clusters_with_names; do
    zone=$(zone_of "$cluster")
    openssl rand -base64 32 >"$home/$cluster.key"
    printf '%s\n' "@ 1 SOA ns admin 1 60 60 600 1" "@ 1 NS ns" "ns 1 A $(plan infra 4)" >"$home/$zone.zone"
    cat >>"$home/knot.conf" <<END
key:
  - id: $cluster
    algorithm: hmac-sha256
    secret: $(tsig_secret "$cluster")
acl:
  - id: $cluster
    key: $cluster
    action: [transfer, update]
zone:
  - domain: $zone
    storage: $home
    acl: $cluster
END
  done
  start_on_infra knot knotd --config "$home/knot.conf"
  await "Knot" knot_serves "$zone"
}

knot_serves() { kdig "@$(plan infra 4)" +short +timeout=1 "$1" SOA | grep .; }

start_external_dns() {
  local sources=(--source={service,ingress,gateway-httproute})
  if [[ $1 == hub ]]; then
    sources=(--source=crd '--txt-prefix=_owner-%{record_type}.' --txt-wildcard-replacement=_wildcard)
    create_crds hub "$interop_programs/external-dns/dnsendpoints.externaldns.k8s.io.yaml"
  fi
  start_on_api_host "$1" external-dns "$interop_programs/external-dns/external-dns" \
    --kubeconfig "$state/$1/kubeconfig" "${sources[@]}" --policy sync --txt-owner-id "$1" \
    --domain-filter "$(zone_of "$1")" --events --min-event-sync-interval 1s --interval 5s \
    --provider rfc2136 --rfc2136-host "$(plan infra 4)" --rfc2136-port 53 --rfc2136-zone "$(zone_of "$1")" \
    --rfc2136-axfr --rfc2136-tsig-keyname "$1" --rfc2136-tsig-secret-alg hmac-sha256 \
    --rfc2136-tsig-secret "$(tsig_secret "$1")"
}
