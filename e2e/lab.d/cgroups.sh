# Each node sees a cgroup tree of its own. Its kubelet then watches only its own pods, and all that
# the lab adds to the machine's tree lies under one name.

readonly cgroup_name=fairlead-lab

has_unified_cgroups() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Prints "MOUNT TYPE OPTIONS" for each hierarchy.
cgroup_mounts() {
  findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS | grep ^/sys/fs/cgroup
}

delegate_controllers() {
  local controller
  for controller in $(<"$1/cgroup.controllers"); do
    echo "+$controller" >"$1/cgroup.subtree_control"
  done
}

# Moves this process into a new cgroup for the node, in every hierarchy.
join_node_cgroup() {
  local node=$1 mount controllers path folder
  if has_unified_cgroups; then
    # Pods need these. systemd turns one on only while a unit uses it, so every container runtime does this.
    echo "+cpu +memory +pids" >/sys/fs/cgroup/cgroup.subtree_control
    # A cgroup with processes cannot pass controllers on, so this one cannot be under the caller's.
    mkdir -p "/sys/fs/cgroup/$cgroup_name/$node"
    delegate_controllers "/sys/fs/cgroup/$cgroup_name"
    echo $$ >"/sys/fs/cgroup/$cgroup_name/$node/cgroup.procs"
    return
  fi
  # Under the caller's cgroups, so that their limits still hold.
  while IFS=: read -r _ controllers path; do
    mount=${controllers#name=}
    folder=/sys/fs/cgroup/${mount:-unified}${path%/}
    [[ -e $folder/cgroup.procs ]] || continue
    for path in "$cgroup_name" "$node"; do
      mkdir -p "$folder/$path"
      if [[ $controllers == *cpuset* ]]; then cp "$folder"/cpuset.{cpus,mems} "$folder/$path"; fi
      folder+=/$path
    done
    # By default all nodes together would weigh as much as one of the control planes' twenty daemons, and on a
    # busy machine the hub and the agents would wait for the processor until they lost their Leases.
    if [[ -e $folder/cpu.shares ]]; then echo 10240 >"${folder%/*}/cpu.shares"; fi
    echo $$ >"$folder/cgroup.procs"
  done <<<"$(</proc/$$/cgroup)"
}

join_cgroups_of() {
  local controllers path mount
  while IFS=: read -r _ controllers path; do
    mount=${controllers#name=}
    has_unified_cgroups || path=/${mount:-unified}$path
    [[ ! -e /sys/fs/cgroup$path/cgroup.procs ]] || echo $$ >"/sys/fs/cgroup$path/cgroup.procs"
  done <"/proc/$1/cgroup"
}

# In a new cgroup namespace, a fresh mount has the node's cgroup at its root.
mount_node_cgroups() {
  local mount type options
  while read -r mount type options; do
    umount --lazy "$mount"
    mount -t "$type" -o "$(sed -E 's/,release_agent=[^,]*//' <<<"$options")" cgroup "$mount"
  done <<<"$(cgroup_mounts)"
  if has_unified_cgroups; then
    mkdir /sys/fs/cgroup/daemons
    echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
    delegate_controllers /sys/fs/cgroup
  fi
}

remove_cgroups() {
  local tree
  while read -r tree; do
    # A cgroup stays busy for a moment after its last process has ended.
    await "the removal of $tree" find "$tree" -depth -type d -delete
  done < <(find /sys/fs/cgroup -type d -name "$cgroup_name" -prune 2>/dev/null)
}
