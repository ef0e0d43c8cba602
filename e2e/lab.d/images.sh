# Images of one layer, made of this machine's programs and the libraries that they load.

image_name() { echo "fairlead.test/$1:dev"; }

# pack_image NAME "ENTRYPOINT WORDS" [OPTION…] PROGRAM…. If `library_path` is set, the image looks for libraries there.
pack_image() {
  local config
  config=$(jq --null-input --arg entrypoint "$2" --arg user 65532:65532 --arg libraries "${library_path:-}" '
    {User: $user, Entrypoint: ($entrypoint | split(" "))}
    | if $libraries != "" then .Env = ["PATH=/usr/local/bin", "LD_LIBRARY_PATH=\($libraries)"] else . end')
  "$checkout/deploy/pack-image" --name "$(image_name "$1")" --config "$config" --output "$state/images/$1.tar" "${@:3}"
}

pack_base_images() {
  pack_image pause "fairlead-echo pause" "$1/fairlead-echo"
  pack_image echo fairlead-echo "$1/fairlead-echo"
  pack_image envoy envoy "$state/bin/envoy"
}

# Only one node gets these images, and their archives are not kept, since all of that takes memory.
import_sign_in_images() {
  local node_js image
  node_js=$(realpath "$state/bin/node")
  # oauth2-proxy needs the dynamic loader but no library, so ldd does not name the loader. `true` brings it along.
  pack_image oauth2-proxy oauth2-proxy "$state/bin/oauth2-proxy" /bin/true
  # Node.js finds its libraries relative to its own folder, which is another one in the image.
  library_path=${node_js%/bin/node}/lib pack_image oidc-provider "node /usr/local/share/oidc-provider/server.mjs" \
    --data "$checkout/e2e/oidc-provider" --data "$state/bin/node_modules" "$node_js"
  for image in oauth2-proxy oidc-provider; do
    import_image "$1" "$image"
    rm "$state/images/$image.tar"
  done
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
  is_interop || import_image "$1" fairlead
}
