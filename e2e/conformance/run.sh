# Runs the Gateway API conformance suite. Part of e2e/lab, but not of what makes a lab out of date.

readonly conformance_module=sigs.k8s.io/gateway-api/conformance

conformance_go() { "$checkout/e2e/tools" go -C "$checkout/e2e/conformance" "$@"; }

lab_conformance() {
  local cleanup=true run=true tenant=east cargo_metadata folder results module log
  while [[ ${1:-} == -* ]]; do
    case $1 in
      --keep) cleanup=false ;;
      --no-run) run=false ;;
      --tenant) { shift && tenant=${1:-} && [[ " $(tenants) " == *" $tenant "* ]]; } || misused ;;
      *) misused ;;
    esac
    shift
  done
  [[ " $*" != *" -"* ]] || misused
  if $run; then require_lab; fi
  cargo_metadata=$(cd "$checkout" && cargo metadata --no-deps --format-version 1)
  folder=$(jq -r .target_directory <<<"$cargo_metadata")/conformance
  results=$folder
  [[ $tenant == east ]] || results+=/$tenant
  log=$results/${1:-all}.log
  mkdir -p "$results"
  # Runs share the suite's programs and its static address, and within a tenant its namespaces.
  exec 8>"$folder/lock"
  flock --nonblock 8 || { say "waiting for another run of the suite" && flock 8; }
  say "building the suite"
  conformance_go test -c -o "$folder/suite"
  conformance_go build -o "$folder/echo-basic" sigs.k8s.io/gateway-api-conformance-images/echo-basic
  $run || return 0
  module=$(conformance_go list -m -f '{{.Dir}}' "$conformance_module")
  (become inside prepare_conformance "$tenant" "$folder/echo-basic" "$module")

  say "running it against $tenant; the log is $log"
  (($#)) || rm -f "$results/report.yaml"
  SECONDS=0
  if ! (become inside run_conformance "$tenant" "$folder/suite" "-cleanup-base-resources=$cleanup" \
    -version "$(jq -r '.packages[0].version' <<<"$cargo_metadata")" -report-output "$results/report.yaml" "$@") >"$log"; then
    show_conformance_errors "$log"
    die "the suite failed after $SECONDS s; the log is $log"
  fi
  say "passed after $SECONDS s"
  (($#)) || say "the report is $results/report.yaml"
}

# manifest_images MODULE NAME: every name and tag under which the suite's manifests want an image.
manifest_images() { grep -rhoP --include '*.yaml' "image: \K\S+/$2:\S+" "$1"/{base,tests} | sort -u; }

prepare_conformance() {
  local tenant=$1 program=$2 module=$3 namespace
  if ! cmp --silent "$program" "$state/$tenant/echo-basic.imported"; then
    say "importing the suite's images"
    pack_image echo-basic echo-basic "$program"
    for_each "$(plan "$tenant-nodes")" import_conformance_images "$module"
    cp "$program" "$state/$tenant/echo-basic.imported"
  fi
  # The suite reads the class's features before it waits for the class.
  kube "$tenant" wait gatewayclass/fairlead --for condition=Accepted --timeout 60s >/dev/null ||
    die "the agent of $tenant has not accepted the GatewayClass fairlead"
  for namespace in $(kube "$tenant" get namespaces --selector gateway-conformance \
    --field-selector status.phase=Terminating --output name); do
    kube "$tenant" wait "$namespace" --for delete --timeout 120s >/dev/null
  done
}

import_conformance_images() {
  local module=$1 node=$2 name
  import_image "$node" echo-basic
  for name in $(manifest_images "$module" echo-basic); do
    node_ctr "$node" images tag --force "$(image_name echo-basic)" "$name" >/dev/null
  done
}

run_conformance() {
  local tenant=$1 pool_end routed
  pool_end=$(plan pool-end) routed=$(plan routed 4)
  use_cluster "$tenant"
  # Parallel tests mostly wait, so more of them run than the machine has cores.
  lab_exec client -- "$2" -test.v -test.parallel 6 -test.timeout 30m -gateway-class fairlead \
    -usable-address "${pool_end%.*}.250" -unusable-address "${routed%.*.*}.254.1" \
    -organization Fairlead -project fairlead -url https://fairlead.dev -contact https://fairlead.dev "${@:3}"
}

# For each test that failed, its first failed assertion, or else the last lines before its cleanup.
show_conformance_errors() {
  awk '
    /^=== / { split($3, path, "/"); test = path[3] ? path[3] : "the setup"; next }
    /^ *--- / { split($3, path, "/"); if ($2 == "FAIL:" && path[3]) failed[path[3]]; test = ""; next }
    / apply.go:.*: Deleting / { next }
    /Error Trace:/ && !(test in first) { wanted[test] = 4 }
    test { sub(/^[ \t]+/, ""); line = "    " substr($0, 1, 300) "\n"; kept[test, ++lines[test] % 4] = line }
    wanted[test] && !/^(Error Trace:|Test:|\/)/ { first[test] = first[test] line; wanted[test]-- }
    END {
      if (!length(failed)) failed["the setup"]
      for (test in failed) {
        for (i = 1; i <= 4; i++) last[test] = last[test] kept[test, (lines[test] + i) % 4]
        printf "%s:\n%s", test, (test in first) ? first[test] : last[test]
      }
    }' "$1" >&2
}
