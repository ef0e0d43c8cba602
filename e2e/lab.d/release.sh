# Installs an earlier release, and readies this checkout's packages for an upgrade from it.

deploy_release() {
  local packages=$1 programs=$2 chart
  # These two shadow the defaults in install.sh.
  local charts=$state/release image_tag
  image_tag=$("$packages/bin/fairlead-hub" --version | awk '{ print $NF }')
  stage_packages "$programs"
  # The plugin is the release's, until an upgrade points `programs` at `built`.
  ln -sfn "$programs" "$state/built"
  ln -sfn "$packages/bin" "$state/programs"
  mkdir -p "$charts"
  for chart in fairlead-{hub,agent}; do ln -sf "$packages/$chart-$image_tag.tgz" "$charts/$chart.tgz"; done
  ln -sf "$packages/fairlead-image-$image_tag.tar" "$state/images/release.tar"
  for_each "$(all_nodes)" import_release_image
  say "installing Fairlead $image_tag"
  install_fairlead
}

import_release_image() { import_image "$1" release "fairlead.test/fairlead:$image_tag"; }
