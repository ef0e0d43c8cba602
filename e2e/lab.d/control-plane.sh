# A cluster's etcd, API server, controllers and DNS, all on the host CLUSTER-api.

new_key() { openssl ecparam -name prime256v1 -genkey -noout -out "$1"; }

make_certificate_authority() {
  new_key "$state/ca.key"
  openssl req -x509 -key "$state/ca.key" -subj /CN=lab -days 365 -out "$state/ca.crt"
}

# Kubernetes' own components share the admin's credential. Pods get theirs from RBAC.
make_credentials() {
  local cluster=$1 home=$state/$1 token services names
  services=$(plan "$cluster-services" 4)
  names=IP:$(plan "$cluster-api" 4),IP:${services%.*}.1,DNS:kubernetes.default.svc
  new_key "$home/accounts.key"
  new_key "$home/server.key"
  openssl req -x509 -key "$home/server.key" -subj "/CN=$cluster" -days 365 -out "$home/server.crt" \
    -CA "$state/ca.crt" -CAkey "$state/ca.key" -addext "subjectAltName=$names" -addext basicConstraints=CA:FALSE
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$home/tokens.csv"
  install -m 600 /dev/stdin "$home/kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: $cluster
contexts:
  - name: $cluster
    context: {cluster: $cluster, user: admin}
clusters:
  - name: $cluster
    cluster:
      server: https://$(plan "$cluster-api" 4):6443
      certificate-authority: $state/ca.crt
users:
  - name: admin
    user: {token: "$token"}
END
}

start_on_api_host() { start_daemon "$1-$2" nsenter "--net=/run/netns/$1-api" "${@:3}"; }

start_etcd_and_apiserver() {
  mkdir -p "$state/$1"
  make_credentials "$1"
  start_on_api_host "$1" etcd env "ETCD_UNSUPPORTED_ARCH=$(dpkg --print-architecture)" \
    etcd --data-dir "$state/$1/etcd" --logger zap --log-level warn \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
    --listen-peer-urls http://127.0.0.1:2380
  start_apiserver "$1"
}

start_apiserver() {
  local home=$state/$1 node_ports
  node_ports=$(plan "$(by_width node-ports wide-node-ports)")
  start_on_api_host "$1" apiserver kube-apiserver \
    --etcd-servers http://127.0.0.1:2379 \
    --advertise-address "$(plan "$1-api" 4)" \
    --tls-cert-file "$home/server.crt" --tls-private-key-file "$home/server.key" \
    --token-auth-file "$home/tokens.csv" --authorization-mode RBAC \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$home/accounts.key" --service-account-signing-key-file "$home/accounts.key" \
    --service-cluster-ip-range "$(plan_commas "$1-services")" --service-node-port-range "$node_ports" \
    --kubelet-preferred-address-types InternalIP --profiling=false
}

await_apiserver() { await "the API server of $1" apiserver_is_ready "$1"; }

apiserver_is_ready() {
  local token
  token=$(cut -d, -f1 "$state/$1/tokens.csv")
  # After a kill, its first check of the Services' addresses can fail. It then exits, and a kubelet would start it again.
  daemon_runs "$1-apiserver" || start_apiserver "$1"
  # curl, since polling with kubectl would take a good part of the processor from the server.
  curl --silent --show-error --fail --max-time 5 --cacert "$state/ca.crt" \
    --oauth2-bearer "$token" "https://$(plan "$1-api" 4):6443/readyz"
}

start_controllers() {
  local home=$state/$1 grace=()
  # The benchmark's Nodes have no kubelet to keep them ready.
  if is_wide; then grace=(--node-monitor-grace-period 24h); fi
  local shared=(--kubeconfig "$home/kubeconfig" --leader-elect=false --secure-port 0
    --kube-api-qps 1000 --kube-api-burst 2000)
  start_on_api_host "$1" controller-manager kube-controller-manager "${shared[@]}" "${grace[@]}" \
    --root-ca-file "$state/ca.crt" --service-account-private-key-file "$home/accounts.key" \
    --flex-volume-plugin-dir "$home/volume-plugins"
  start_on_api_host "$1" scheduler kube-scheduler "${shared[@]}"
}

start_dns() {
  local home=$state/$1
  cat >"$home/Corefile" <<END
cluster.local in-addr.arpa ip6.arpa {
  errors
  kubernetes {
    kubeconfig $home/kubeconfig $1
    pods insecure
  }
}
# Names outside the cluster, for ExternalName Services. They lead to its first node.
vms.test other.test {
  template IN A {
    answer "{{ .Name }} 5 IN A $(plan "$1-1" 4)"
  }
  template ANY ANY {
    rcode NOERROR
  }
}
. {
  template ANY ANY {
    rcode NXDOMAIN
  }
}
END
  start_on_api_host "$1" dns coredns -conf "$home/Corefile"
}
