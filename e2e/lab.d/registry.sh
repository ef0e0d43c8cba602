# The interop lab's registry. Nodes know it as fairlead.test, and pull Fairlead's image from it by digest.

registry_address() { echo "$(plan infra 4):5000"; }

start_registry() {
  local home=$state/registry
  mkdir -p "$home/hosts/fairlead.test"
  cat >"$home/hosts/fairlead.test/hosts.toml" <<END
server = "http://$(registry_address)"
[host."http://$(registry_address)"]
END
  cat >"$home/config.yaml" <<END
version: 0.1
storage: {filesystem: {rootdirectory: $home/data}}
http: {addr: "$(registry_address)"}
END
  start_on_infra registry docker-registry serve "$home/config.yaml"
  await "the registry" curl --silent --show-error --fail "http://$(registry_address)/v2/"
}

push_fairlead_image() {
  local pushed
  pushed=$(crane push --insecure "$state/images/fairlead.tar" "$(registry_address)/fairlead:$image_tag" 2>"$state/registry/push") ||
    die "cannot push the image: $(<"$state/registry/push")"
  echo "${pushed#*@}" >"$state/registry/digest"
}
