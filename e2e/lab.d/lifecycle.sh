# The commands that build as the caller and then act on the lab: up, deploy and down.

profile=debug
bare=false
wide=false
interop=false
from=''

parse_build_options() {
  while (($#)); do
    case $1 in
      --release) profile=release ;;
      --bare) bare=true ;;
      --wide) wide=true ;;
      --interop) interop=true ;;
      --from) { shift && from=${1:-} && [[ -n $from ]]; } || misused ;;
      *) misused ;;
    esac
    shift
  done
}

# Sets `programs` to the folder of the built programs, which has the packages in dist/.
build_programs() {
  local options=(--bin=fairlead-{hub,agent,tunnel,forwarder,echo} --bin=kubectl-fairlead)
  if $bare; then options=(--package fairlead-echo); fi
  if [[ $profile == release ]]; then options+=(--release); fi
  say "building: cargo build ${options[*]}"
  programs=$(
    cd "$checkout"
    cargo build "${options[@]}"
    cargo metadata --no-deps --format-version 1 | jq -r .target_directory
  )/$profile
  $bare || "$checkout/deploy/dist" --no-build "$profile" "$programs/dist"
}

# A running lab is reused only if it is what this checkout would start now.
fingerprint() {
  cat "$checkout"/e2e/{tools,lab.d/*,oidc-provider/*.{json,mjs},cert-manager/{go.mod,*/*.go}} - <<<"$checkout" | sha256sum | cut -c1-16
}

lab_up() {
  local tools programs release='' kind=usual
  parse_build_options "$@"
  if [[ -n $from ]] && $bare; then misused; fi
  if $interop && { $wide || [[ -n $from ]]; }; then misused; fi
  if $wide; then kind=wide; elif $interop; then kind=interop; fi
  check_system
  [[ -z $from ]] || release=$("$checkout/e2e/tools" release "$from")
  if [[ -n $from ]] && lab_is_up; then
    say "replacing the running lab, since Fairlead $from needs empty clusters"
    lab_down
  fi
  if lab_is_up && [[ $(holder_fingerprint) != "$(fingerprint)" ]]; then
    say "replacing a lab that was started from other scripts"
    lab_down
  fi
  if $wide && lab_is_up && ! (become inside is_wide); then
    say "replacing a lab that is not wide"
    lab_down
  fi
  if lab_is_up && [[ $( (become inside is_interop) && echo true || echo false) != "$interop" ]]; then
    say "replacing a lab of the other kind"
    lab_down
  fi
  lab_is_up || check_room
  tools=$("$checkout/e2e/tools" "$(if $interop; then echo interop; else echo all; fi)")
  build_programs
  SECONDS=0
  if lab_is_up; then
    (become inside require_finished)
    $bare || (become inside deploy_fairlead "$programs")
  else
    (become root start_lab "$tools" "$programs" "$bare" "$kind" "$release" $$)
  fi
  say "up after $SECONDS s"
}

# The caller is the process whose end, while the lab is unfinished, takes the lab down.
start_lab() {
  local tools=$1 programs=$2 bare=$3 kind=$4 release=$5 caller=$6
  start_holder "$tools" "$caller"
  trap stop_holder EXIT
  trap 'exit 130' INT TERM HUP
  (become inside touch "$state/$kind")
  (become inside start_clusters "$programs")
  if [[ -n $release ]]; then
    (become inside deploy_release "$release" "$programs")
  elif ! $bare; then
    (become inside deploy_fairlead "$programs")
  fi
  (become inside touch "$state/finished")
  trap - EXIT
}

require_finished() {
  [[ -e $state/finished ]] || die "another 'up' is still starting the lab"
}

start_clusters() {
  if is_interop; then mount_interop_packages; fi
  say "making the network"
  make_network
  say "starting clusters: $(plan clusters)"
  trap show_daemon_logs EXIT
  make_certificate_authority
  pack_base_images "$1"
  for_each "$(plan clusters)" start_cluster
  if is_interop; then start_interop_programs; fi
  trap - EXIT
}

start_cluster() {
  start_etcd_and_apiserver "$1"
  for_each "$(plan "$1-nodes")" start_runtime
  await_apiserver "$1"
  # Before the controllers, which would take half a minute to find new kinds.
  [[ $1 == hub ]] || install_gateway_crds "$1"
  start_controllers "$1"
  start_dns "$1"
  for_each "$(plan "$1-nodes")" join_node
  await "the controllers of $1" kube "$1" get serviceaccount default
  say "cluster $1 is ready"
}

lab_deploy() {
  local programs
  parse_build_options "$@"
  if $bare || $wide || $interop || [[ -n $from ]]; then misused; fi
  require_lab
  build_programs
  become inside deploy_fairlead "$programs"
}

lab_down() { (become root stop_holder); }
