# The holder is PID 1 of the lab's namespaces. When it ends, the kernel ends every process of the
# lab and frees its mounts and networks. A supervisor outside then removes the two things that no
# namespace covers: the lab's cgroups, and the record by which any checkout finds the holder.

readonly record=/run/fairlead-lab.pid holder_name=fairlead-lab-holder

# Prints the holder's process id. A stale record's id may by now belong to another process.
holder_pid() {
  local pid name
  { read -r pid _ <"$record" && read -rd '' name <"/proc/$pid/cmdline"; } 2>/dev/null || return
  [[ $name == "$holder_name" ]] && echo "$pid"
}

holder_fingerprint() { cut -d' ' -f2 "$record"; }
is_inside() { [[ -e $state/inside ]]; }
lab_is_up() { holder_pid >/dev/null; }
require_lab() { is_inside || lab_is_up || die "no lab is running: start one with e2e/lab up"; }

# become root|inside FUNCTION ARGS…: replaces this process with one that calls the function there.
become() {
  local name kept=()
  if [[ $1 == inside ]]; then require_lab; fi
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "the lab needs root, and sudo is missing"
    for name in PATH ${!RUST_@} ${!FAIRLEAD_@} ${!SOAK_@}; do kept+=("$name=${!name}"); done
    exec sudo env "${kept[@]}" "$self" --root become "$@"
  elif [[ $1 == root ]]; then
    exec "$self" --root "${@:2}"
  elif is_inside; then
    exec "$self" --inside "${@:2}"
  fi
  # nsenter forks and passes no signal on, so the command asks to be told when nsenter ends.
  exec nsenter --target "$(holder_pid)" --pid --mount --net --ipc --uts \
    setpriv --pdeathsig TERM env --chdir "$PWD" "$self" --inside "${@:2}"
}

settle_inside() {
  is_inside || die "not inside the lab"
  export PATH=$state/bin:$state/programs:$PATH
  # A proxy of the machine cannot be reached from here.
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
}

start_holder() {
  setsid --fork "$self" --root supervise "$@" </dev/null &>/dev/null
  for _ in {1..100}; do
    if lab_is_up; then return; fi
    sleep 0.1
  done
  die "the lab's namespaces did not start"
}

supervise() {
  local tools=$1 caller=$2 unshare pid
  exec 9>>"$record"
  flock --nonblock 9
  trap 'kill -KILL $(jobs -p) || true; wait; remove_cgroups; rm -f "$record"' EXIT
  trap exit INT TERM HUP
  remove_cgroups
  cd /
  setpriv --pdeathsig KILL unshare --pid --mount --net --ipc --uts --fork --kill-child --mount-proc \
    "$self" --root hold "$tools" 9>&- &
  unshare=$!
  until pid=$(pgrep --parent "$unshare"); do kill -0 "$unshare" && sleep 0.05 || exit; done
  echo "$pid $(fingerprint)" >"$record"
  chmod 644 "$record"
  until [[ -e /proc/$pid/root$state/finished ]]; do kill -0 "$caller" && kill -0 "$pid" && sleep 0.5 || exit; done
  wait "$unshare"
}

hold() {
  local tools=$1
  (($$ == 1)) || die "the holder must be PID 1 of its own namespace"
  umask 022
  mount --no-mtab -t tmpfs -o mode=755,size=75% lab /run
  mkdir -p "$state"/{cache,logs,pids,images} /run/netns
  # Nodes hide /var/lib, where a build server's home, and so the cache, may be.
  mount --bind "${tools%/*}" "$state/cache"
  ln -s "cache/${tools##*/}" "$state/bin"
  touch "$state/inside"
  # PID 1 has to reap orphans, which bash does while it waits.
  exec -a "$holder_name" bash -c 'while :; do sleep infinity & wait; done'
}

stop_holder() {
  local pid
  if is_inside; then die "the lab cannot be taken down from inside"; fi
  if pid=$(holder_pid); then
    say "taking the lab down"
    kill -KILL "$pid"
  fi
  # The supervisor holds the lock until it has cleaned up. If it was killed, that falls to us.
  exec 9>>"$record"
  flock --wait 120 9 || die "the lab's processes did not end"
  remove_cgroups
  rm -f "$record"
}
