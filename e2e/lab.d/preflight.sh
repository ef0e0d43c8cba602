# Finds what would stop the lab before minutes are spent on downloads and builds.

readonly memory_gib=7 disk_gib=5

free_gib() {
  local path=$1
  until [[ -e $path ]]; do path=$(dirname "$path"); done
  echo $(($(df --output=avail -k "$path" | tail -n1) >> 20))
}

check_system() {
  local program
  [[ $(uname -s) == Linux ]] || die "the lab needs Linux; elsewhere, run it in a Debian or Ubuntu VM"
  command -v apt-get >/dev/null || die "apt-get is missing: the lab needs Debian or Ubuntu"
  command -v cargo >/dev/null || die "cargo is missing: install Rust with rustup, and run this without sudo"
  command -v cc >/dev/null || die "a C compiler is missing: sudo apt-get install build-essential"
  for program in unshare nsenter setpriv flock; do
    command -v "$program" >/dev/null || die "$program is missing: sudo apt-get install util-linux"
  done
  [[ -e /proc/net/if_inet6 ]] || die "the kernel has IPv6 turned off, and the lab is dual-stack"
  if has_unified_cgroups && [[ $(grep -owE 'cpu|memory|pids' /sys/fs/cgroup/cgroup.controllers | wc -l) != 3 ]]; then
    die "pods need the cpu, memory and pids cgroup controllers, and the kernel has not enabled them all"
  fi
  ((EUID == 0)) || say "namespaces need root, so sudo may ask for your password"
  (become root unshare --pid --mount --net --cgroup --fork true) ||
    die "cannot make namespaces: the lab needs a real machine or a VM, not an unprivileged container"
}

check_room() {
  local available path
  available=$(awk '/^MemAvailable/ { print int($2 / 1048576) }' /proc/meminfo)
  ((available >= memory_gib)) || die "the lab needs $memory_gib GiB of free memory, and there are $available"
  for path in "${CARGO_TARGET_DIR:-$checkout/target}" "${FAIRLEAD_CACHE:-$HOME/.cache/fairlead}"; do
    available=$(free_gib "$path")
    ((available >= disk_gib)) || die "the lab needs $disk_gib GiB of free disk for $path, and there are $available"
  done
  (($(</proc/sys/fs/inotify/max_user_instances) >= 512)) ||
    say "if pods fail with 'too many open files': sudo sysctl fs.inotify.max_user_instances=512"
}
