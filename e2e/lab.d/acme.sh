# The interop lab's certificates: Pebble as the ACME server, and cert-manager with its ClusterIssuers.

start_pebble() {
  local home=$state/pebble address
  address=$(plan infra 4)
  mkdir -p "$home"
  new_key "$home/server.key"
  openssl req -x509 -key "$home/server.key" -subj /CN=pebble -days 365 -out "$home/server.crt" \
    -CA "$state/ca.crt" -CAkey "$state/ca.key" -addext "subjectAltName=IP:$address" -addext basicConstraints=CA:FALSE
  jq --null-input --arg address "$address" --arg home "$home" '{pebble: {
    listenAddress: "\($address):14000",
    managementListenAddress: "\($address):15000",
    certificate: "\($home)/server.crt",
    privateKey: "\($home)/server.key",
    httpPort: 80,
    tlsPort: 443,
    retryAfter: {authz: 1, order: 1},
    keyAlgorithm: "ecdsa",
    profiles: {default: {description: "90 days", validityPeriod: 7776000}}
  }}' >"$home/config.json"
  # No random delays or refusals, and no reuse of an authorization, so that a renewal has to pass a challenge too.
  start_on_infra pebble env PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0 PEBBLE_AUTHZREUSE=0 \
    "$interop_programs/pebble/pebble" -config "$home/config.json" -dnsserver "$(nameserver)"
  # Pebble makes a new root at each start.
  await "Pebble" curl --silent --show-error --fail --cacert "$state/ca.crt" --output "$home/root.crt" \
    "https://$address:15000/roots/0"
}

start_cert_manager() {
  local node options=()
  [[ $1 == hub ]] || options=(--enable-gateway-api)
  for node in $(plan "$1-nodes"); do import_image "$node" acmesolver; done
  create_crds "$1" "$interop_programs/cert-manager/crds/"
  cluster_issuers "$1" | kube "$1" create --filename - >/dev/null
  start_on_api_host "$1" cert-manager "$interop_programs/cert-manager/controller" --kubeconfig "$state/$1/kubeconfig" \
    --solver-image "$(image_name acmesolver)" --nameserver "$(nameserver)" "${options[@]}"
  kube "$1" wait clusterissuers --all --for condition=Ready --timeout 120s >/dev/null
}

cluster_issuers() {
  local rfc2136
  rfc2136="nameserver: '$(nameserver)', tsigKeyName: $1, tsigAlgorithm: HMACSHA256"
  cat <<END
apiVersion: v1
kind: Namespace
metadata: {name: cert-manager}
---
apiVersion: v1
kind: Secret
metadata: {name: tsig, namespace: cert-manager}
stringData: {secret: "$(tsig_secret "$1")"}
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: self-signed}
spec: {selfSigned: {}}
END
  pebble_issuer pebble-dns01 "dns01: {rfc2136: {$rfc2136, tsigSecretSecretRef: {name: tsig, key: secret}}}"
  # The management cluster has no controller for Ingresses.
  [[ $1 == hub ]] || pebble_issuer pebble-http01 "http01: {ingress: {ingressClassName: fairlead}}"
}

# pebble_issuer NAME SOLVER
pebble_issuer() {
  cat <<END
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: $1}
spec:
  acme:
    server: https://$(plan infra 4):14000/dir
    caBundle: $(base64 --wrap 0 "$state/ca.crt")
    privateKeySecretRef: {name: $1}
    solvers: [{$2}]
END
}
