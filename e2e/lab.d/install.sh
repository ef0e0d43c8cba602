# Installs Fairlead from the packages of `make dist`, as an operator would, and joins the tenants.

readonly system_namespace=fairlead-system
readonly tenants="east west"

# Where install_chart finds the charts, and the tag of Fairlead's image.
charts=$state/charts image_tag=dev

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
  say "joining tenants: $tenants"
  for_each "$tenants" install_agent
  trap - EXIT
}

install_gateway_crds() {
  kube "$1" create --validate=false --filename "$state/bin/crds/experimental/" >/dev/null
}

# install_chart CLUSTER CHART, with further values on standard input.
install_chart() {
  local cluster=$1 chart=$2 installed
  kube "$cluster" apply --filename - >/dev/null <<END
apiVersion: v1
kind: Namespace
metadata:
  name: "$system_namespace"
  labels:
    pod-security.kubernetes.io/enforce: restricted
END
  installed=$(kube "$cluster" -n "$system_namespace" get deployment "$chart" --ignore-not-found --output name)
  # Tests patch what the charts installed, which makes them the owner of those fields.
  as_admin "$cluster" helm upgrade --install "$chart" "$charts/$chart.tgz" --namespace "$system_namespace" \
    --force-conflicts --set image.repository=fairlead.test/fairlead --set "image.tag=$image_tag" --values - >/dev/null
  # The tag never changes, so nothing else would start the new programs.
  [[ -z $installed ]] || kube "$cluster" -n "$system_namespace" rollout restart "deployment/$chart" >/dev/null
}

await_rollout() { kube "$1" -n "$system_namespace" rollout status "deployment/$2" --timeout 120s >/dev/null; }

# The fields that admit a tenant's nodes. The release 0.1.0 gets none, so that an upgrade has to migrate its Tenants.
node_policy() {
  [[ $image_tag == dev ]] || return 0
  local ports
  printf 'backendCIDRs: ["%s", "%s"]' "$(plan "$1-network" 4)" "$(plan "$1-network" 6)"
  if is_wide; then
    ports=$(plan wide-node-ports)
    printf ', nodePorts: {first: %s, last: %s}' "${ports%-*}" "${ports#*-}"
  fi
}

# A quick sweep, so that the tests find each lost wake-up. The benchmark keeps the default, and 0.1.0 has no sweep.
sweep_interval() { is_wide || [[ $image_tag != dev ]] || echo "sweepInterval: 3s"; }

install_hub() {
  install_chart hub fairlead-hub <<END
$(sweep_interval)
envoy:
  image: $(image_name envoy)
agentService:
  type: NodePort
  nodePort: $(plan agent-port)
END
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
END
  await_rollout "$tenant" fairlead-agent
  kube hub wait "tenant/$tenant" --for condition=Connected --timeout 120s >/dev/null
  say "tenant $tenant is connected"
}
