# Installs Fairlead from the packages of `make dist`, as an operator would, and joins the tenants.

readonly system_namespace=fairlead-system

# Where install_chart finds the charts, and the tag of Fairlead's image.
charts=$state/charts image_tag=dev

# Whether this checkout is being installed, and not the release 0.1.0.
is_checkout() { [[ $image_tag == dev ]]; }

# The release 0.1.0 has no tunnel, and so no way to reach edge.
tenants() { if is_checkout; then echo east west edge; else echo east west; fi; }

deploy_fairlead() {
  stage_packages "$1"
  ln -sfn "$1" "$state/programs"
  install_fairlead
}

# Gives every node the images of this checkout, and keeps its charts.
stage_packages() {
  local programs=$1 chart
  say "importing images"
  pack_image echo fairlead-echo "$programs/fairlead-echo"
  mkdir -p "$state/charts"
  for chart in fairlead-{hub,agent}; do cp "$programs/dist/$chart"-*.tgz "$state/charts/$chart.tgz"; done
  cp "$programs"/dist/fairlead-image-*.tar "$state/images/fairlead.tar"
  if is_interop; then push_fairlead_image; fi
  for_each "$(all_nodes)" import_fairlead_images
}

lab_install() {
  (($# == 0)) || misused
  [[ -d $state/charts ]] || die "the lab has no packages yet: run e2e/lab deploy"
  install_fairlead
}

install_fairlead() {
  trap 'lab_dump >&2' EXIT
  say "installing the hub"
  install_hub
  say "joining tenants: $(tenants)"
  for_each "$(tenants)" install_agent
  trap - EXIT
}

install_gateway_crds() {
  kube "$1" create --validate=false --filename "$state/bin/crds/experimental/" >/dev/null
}

# install_chart CLUSTER CHART, with further values on standard input.
install_chart() {
  local cluster=$1 chart=$2 installed deployment options
  kube "$cluster" apply --filename - >/dev/null <<END
apiVersion: v1
kind: Namespace
metadata:
  name: "$system_namespace"
  labels:
    pod-security.kubernetes.io/enforce: restricted
END
  installed=$(deployments_of "$cluster" "$chart")
  if is_interop; then
    options=(--set "image.digest=$(<"$state/registry/digest")")
  else
    # Tests patch what the charts installed, which makes them the owner of those fields. Helm 3 knows no owners.
    options=(--force-conflicts)
  fi
  as_admin "$cluster" helm upgrade --install "$chart" "$charts/$chart.tgz" --namespace "$system_namespace" \
    "${options[@]}" --set image.repository=fairlead.test/fairlead --set "image.tag=$image_tag" --values - >/dev/null
  # The tag never changes, so nothing else would start the new programs.
  for deployment in $installed; do kube "$cluster" -n "$system_namespace" rollout restart "$deployment" >/dev/null; done
}

# deployments_of CLUSTER RELEASE
deployments_of() {
  kube "$1" -n "$system_namespace" get deployments --selector "app.kubernetes.io/instance=$2" --output name
}

# await_rollout CLUSTER RELEASE
await_rollout() {
  local deployment
  for deployment in $(deployments_of "$1" "$2"); do
    kube "$1" -n "$system_namespace" rollout status "$deployment" --timeout 120s >/dev/null
  done
}

# The fields that have a tenant reached by NodePort. The release 0.1.0 gets none, so that an upgrade has to migrate.
node_policy() {
  is_checkout || return 0
  local ports
  printf 'transport: NodePort, backendCIDRs: ["%s", "%s"]' "$(plan "$1-network" 4)" "$(plan "$1-network" 6)"
  if is_wide; then
    ports=$(plan wide-node-ports)
    printf ', nodePorts: {first: %s, last: %s}' "${ports%-*}" "${ports#*-}"
  fi
}

# A quick sweep, so that the tests find each lost wake-up. The benchmark keeps the default, and 0.1.0 has no sweep.
sweep_interval() { is_wide || ! is_checkout || echo "sweepInterval: 3s"; }

# The shortest drain, since tests wait for old pods to go.
relay_values() { ! is_checkout || echo "relay: {drainSeconds: 30}"; }

# No Proxy uses it unless a test says so.
forwarder_values() { ! is_checkout || echo "forwarder: {enabled: true}"; }

# Little takes the tunnel in east and west, so one connector each will do.
connector_values() {
  is_checkout || return 0
  if [[ $1 == edge ]]; then
    echo 'connector: {drainSeconds: 30, externalNames: ["*.vms.test"]}'
  else
    echo "connector: {drainSeconds: 30, replicas: 1}"
  fi
}

install_hub() {
  local forwarder
  forwarder=$(kube hub -n kube-system get daemonset fairlead-forwarder --ignore-not-found --output name)
  install_chart hub fairlead-hub <<END
$(forwarder_values)
$(sweep_interval)
$(relay_values)
envoy:
  image: $(image_name envoy)
agentService:
  type: NodePort
  nodePort: $(plan agent-port)
END
  [[ -z $forwarder ]] || kube hub -n kube-system rollout restart "$forwarder" >/dev/null
  await "the CRDs" kube hub wait crd --all --for condition=Established --timeout 10s
  # The hub starts first: one that finds Tenants and no CA takes that for a failed restore.
  await_rollout hub fairlead-hub
  kube hub apply --filename - >/dev/null <<END
apiVersion: fairlead.dev/v1alpha1
kind: AddressPool
metadata: {name: default}
spec:
  cidrs: ["$(plan pool 4)", "$(plan pool 6)"$(by_width "" ", $(plan wide-pool)")]
  nodeSelector:
    matchExpressions:
      - {key: kubernetes.io/hostname, operator: In, values: [$(plan_commas hub-nodes)]}
---
apiVersion: fairlead.dev/v1alpha1
kind: HubConfig
metadata: {name: default}
spec:
  tenant: {addressPool: default}
  proxy: {drainSeconds: 10}
---
apiVersion: fairlead.dev/v1alpha1
kind: Tenant
metadata: {name: east}
spec: {$(node_policy east)}
---
apiVersion: fairlead.dev/v1alpha1
kind: Tenant
metadata: {name: west}
spec: {topology: Global, $(node_policy west)}
END
  is_checkout || return 0
  kube hub -n kube-system rollout status daemonset/fairlead-forwarder --timeout 120s >/dev/null
  kube hub apply --filename - >/dev/null <<END
apiVersion: fairlead.dev/v1alpha1
kind: Tenant
metadata: {name: edge}
spec: {}
END
}

read_join_token() {
  kube hub -n "tenant-$1" get secret join-token --output 'jsonpath={.data.token}' | base64 --decode | grep .
}

install_agent() {
  local tenant=$1 token
  # Once the agent has joined, the hub need not keep the token, so an upgrade repeats the old one.
  if ! token=$(read_join_token "$tenant" 2>/dev/null || cat "$state/$tenant/join-token" 2>/dev/null); then
    await "the join token of $tenant" read_join_token "$tenant"
    token=$(read_join_token "$tenant")
  fi
  install -m 600 /dev/stdin "$state/$tenant/join-token" <<<"$token"
  install_chart "$tenant" fairlead-agent <<END
hub:
  address: "$(plan hub-1 4):$(plan agent-port)"
  token: "$token"
$(connector_values "$tenant")
END
  await_rollout "$tenant" fairlead-agent
  kube hub wait "tenant/$tenant" --for condition=Connected --timeout 120s >/dev/null
  say "tenant $tenant is connected"
}
