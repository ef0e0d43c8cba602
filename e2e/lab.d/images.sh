# Images of one layer, made of this machine's programs and the libraries that they load.

image_name() { echo "fairlead.test/$1:dev"; }

# pack_image NAME "ENTRYPOINT WORDS" PROGRAM…, to run as `image_user` if that is set.
pack_image() {
  local name=$1 entrypoint=$2 work=$state/images/$1 library
  install -d "$work/root/usr/local/bin"
  install -d -m 1777 "$work/root/tmp"
  install -m 755 "${@:3}" "$work/root/usr/local/bin"
  for library in $(ldd "${@:3}" 2>/dev/null | grep -oP '/\S+(?= \(0x)' | sort -u); do
    install -D -m 755 "$library" "$work/root$library"
  done
  tar -C "$work/root" --sort name --mtime @0 -cf "$work/layer.tar" .
  jq --null-input --arg entrypoint "$entrypoint" --arg architecture "$(dpkg --print-architecture)" \
    --arg user "${image_user:-65532:65532}" --arg layer "$(openssl dgst -sha256 -r "$work/layer.tar" | cut -d' ' -f1)" '{
      os: "linux",
      architecture: $architecture,
      config: {User: $user, Env: ["PATH=/usr/local/bin"], Entrypoint: ($entrypoint | split(" "))},
      rootfs: {type: "layers", diff_ids: ["sha256:" + $layer]}
    }' >"$work/config.json"
  jq --null-input --arg name "$(image_name "$name")" \
    '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >"$work/manifest.json"
  tar -C "$work" -cf "$work.tar" manifest.json config.json layer.tar
  rm -r "$work"
}

pack_base_images() {
  pack_image pause "fairlead-echo pause" "$1/fairlead-echo"
  pack_image echo fairlead-echo "$1/fairlead-echo"
  pack_image envoy envoy "$state/bin/envoy"
}

# import_image NODE NAME. One at a time on a node: containerd locks by the names in the archive.
import_image() {
  local name before stale
  name=$(image_name "$2")
  before=$(image_digest "$1" "$name")
  node_ctr "$1" images import "$state/images/$2.tar" >/dev/null
  [[ -n $before && $before != "$(image_digest "$1" "$name")" ]] || return 0
  # The replaced image lives on under its id, in memory, until it is removed.
  for stale in $(node_ctr "$1" images list --quiet "target.digest==$before"); do
    node_ctr "$1" images remove "$stale" >/dev/null
  done
}

image_digest() { node_ctr "$1" images list "name==$2" | awk 'NR == 2 { print $3 }'; }

import_fairlead_images() {
  import_image "$1" echo
  import_image "$1" fairlead
}
