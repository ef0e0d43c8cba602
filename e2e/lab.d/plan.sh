# Looks things up in addresses.env.

declare -A address_plan
while IFS='=' read -r plan_key plan_value; do
  [[ -z $plan_value || $plan_key == '#'* ]] || address_plan[$plan_key]=${plan_value//\"/}
done <"$checkout/e2e/lab.d/addresses.env"

planned() { [[ -v address_plan[${1//-/_}] ]]; }

# plan KEY [4|6]: the whole value, or that of one family.
plan() {
  local value=${address_plan[${1//-/_}]}
  case ${2:-} in
    4) echo "${value% *}" ;;
    6) echo "${value#* }" ;;
    *) echo "$value" ;;
  esac
}

is_wide() { [[ -e $state/wide ]]; }
is_interop() { [[ -e $state/interop ]]; }

# by_width USUAL WIDE
by_width() { if is_wide; then echo "$2"; else echo "$1"; fi; }

plan_commas() { plan "$1" | tr ' ' ,; }

all_nodes() {
  local cluster
  for cluster in $(plan clusters); do plan "$cluster-nodes"; done
}

all_hosts() {
  local cluster
  echo client router nat
  if is_interop; then echo infra; fi
  for cluster in $(plan clusters); do echo "$cluster-api $(plan "$cluster-nodes")"; done
}

cluster_of() { echo "${1%-*}"; }

is_behind_nat() { [[ $(cluster_of "$1") == edge ]]; }

# The key of the link that a host is on.
wire_of() { if is_behind_nat "$1"; then echo edge-wire; else echo wire; fi; }

require_cluster() {
  [[ " $(plan clusters) " == *" $1 "* ]] || die "no cluster '$1'; there are: $(plan clusters)"
}

require_host() {
  [[ -f /run/netns/$1 ]] || die "no host '$1'; there are: $(all_hosts | xargs)"
}
