# MetalLB in the interop lab, from its own manifest. It takes every Service that has no class, so it runs only on demand.

pack_metallb_images() {
  pack_image metallb-controller controller "$interop_programs/metallb/controller"
  pack_image metallb-speaker speaker "$interop_programs/metallb/speaker"
}

control_metallb() {
  [[ $1 != restart && $2 =~ ^(hub|east)$ ]] || misused
  is_interop || die "only the interop lab has MetalLB: e2e/lab up --interop"
  "$1_metallb" "$2"
}

# In hub it runs in FRR mode, which has BFD and IPv6. In east it has its native BGP, and needs no FRR.
start_metallb() {
  local mode=native workload
  stop_metallb "$1"
  if [[ $1 == hub ]]; then
    mode=frr
    for_each "$(plan hub-nodes)" start_node_frr
  fi
  for_each "$(plan "$1-nodes")" import_metallb_images
  metallb_manifest "$1" "$mode" | kube "$1" apply --server-side --force-conflicts --filename - >/dev/null
  for workload in deployment/controller daemonset/speaker; do
    kube "$1" -n metallb-system rollout status "$workload" --timeout 120s >/dev/null
  done
}

stop_metallb() {
  [[ -n $(kube "$1" get namespace metallb-system --ignore-not-found --output name) ]] || return 0
  kube "$1" -n metallb-system delete deployments,daemonsets --all --cascade=foreground >/dev/null
  kube "$1" -n metallb-system delete --all \
    ipaddresspools,l2advertisements,bgpadvertisements,bgppeers,bfdprofiles >/dev/null
  [[ $1 != hub ]] || for_each "$(plan hub-nodes)" stop_node_frr
}

import_metallb_images() {
  local image
  for image in metallb-{controller,speaker}; do
    [[ -n $(image_digest "$1" "$(image_name "$image")") ]] || import_image "$1" "$image"
  done
}

# The lab's API servers cannot reach pods, so the webhooks go. So do the probes' delays, and the liveness probes, whose
# timeout of a second a busy machine would miss.
metallb_manifest() {
  kube "$1" create --dry-run=client --validate=false --output json \
    --filename "$interop_programs/metallb/metallb-native.yaml" |
    jq --arg mode "$2" --arg image "$(image_name metallb-NAME)" --arg reloader "$reloader_folder" '
      def container: .spec.template.spec.containers[0];
      select(.kind != "ValidatingWebhookConfiguration")
      | del(.spec.conversion)
      | if .kind == "Deployment" or .kind == "DaemonSet" then
          container |= (
            .name as $name | .image = ($image | sub("NAME"; $name))
            | .env += [{name: "METALLB_BGP_TYPE", value: $mode}]
            | del(.livenessProbe)
            | .readinessProbe += {initialDelaySeconds: 0, periodSeconds: 1, timeoutSeconds: 10})
        else . end
      | if .kind == "Deployment" then container.args += ["--webhook-mode=disabled"] else . end
      | if .kind == "DaemonSet" then container.securityContext.runAsUser = 0 else . end
      | if .kind == "DaemonSet" and $mode == "frr" then
          .spec.template.spec.hostPID = true
          | .spec.template.spec.volumes += [{name: "reloader", hostPath: {path: $reloader}}]
          | container.volumeMounts += [{name: "reloader", mountPath: "/etc/frr_reloader"}]
        else . end'
}
