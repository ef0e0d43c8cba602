# Reporting, waiting, and doing things side by side.

say() { echo "lab: $*" >&2; }

die() {
  say "$@"
  exit 1
}

# await DESCRIPTION COMMAND…: retries until it succeeds. The deadline allows for a busy machine.
await() {
  local deadline=$((SECONDS + 240)) output
  until output=$("${@:2}" 2>&1); do
    ((SECONDS < deadline)) || die "gave up waiting for $1: $output"
    sleep 0.5
  done
}

# for_each "WORDS" COMMAND…: runs `COMMAND… WORD` for all words at once, and fails if one does.
for_each() {
  local word pid pids=() status=0
  for word in $1; do
    "${@:2}" "$word" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=$?; done
  return "$status"
}
