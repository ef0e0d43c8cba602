# Images of one layer, made of this machine's programs and the libraries that they load.

image_name() { echo "fairlead.test/$1:dev"; }

# pack_image NAME "ENTRYPOINT WORDS" PROGRAM…
pack_image() {
  local config
  config=$(jq --null-input --arg entrypoint "$2" --arg user 65532:65532 \
    '{User: $user, Entrypoint: ($entrypoint | split(" "))}')
  "$checkout/deploy/pack-image" --name "$(image_name "$1")" --config "$config" --output "$state/images/$1.tar" "${@:3}"
}

pack_base_images() {
  pack_image pause "fairlead-echo pause" "$1/fairlead-echo"
  pack_image echo fairlead-echo "$1/fairlead-echo"
  pack_image envoy envoy "$state/bin/envoy"
}

# import_image NODE NAME [NAME ON THE NODE]. One at a time on a node: containerd locks by the names in the archive.
import_image() {
  local name packed before stale
  name=${3:-$(image_name "$2")}
  before=$(image_digest "$1" "$name")
  node_ctr "$1" images import "$state/images/$2.tar" >/dev/null
  # Fairlead's archive has the charts' default name. A second one stands for a push to a registry.
  packed=$(tar -xOf "$state/images/$2.tar" manifest.json | jq -r '.[0].RepoTags[0]')
  [[ $packed == "$name" ]] || node_ctr "$1" images tag --force "$packed" "$name" >/dev/null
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
