# Runs the end-to-end tests. They are built outside the lab, and each runs as a process of its own on `client`.

lab_test() {
  local host runner suites=()
  require_lab
  cd "$checkout"
  host=$(rustc -vV | sed -n 's/^host: //p')
  runner="target.$host.runner = ['$self', '--root', 'run_test_program']"
  if [[ " $* " =~ \ --bench[\ =] ]]; then exec cargo --config "$runner" test --workspace --features fairlead-e2e/lab "$@"; fi
  [[ " $* " =~ \ --test[\ =] ]] || suites=(--test traffic --test disruptive --test faults)
  # The whole workspace, so that dependencies have the features of every other build and are compiled once.
  exec "$("$checkout/e2e/tools" path cargo-nextest)" nextest run --config "$runner" \
    --workspace --features fairlead-e2e/lab "${suites[@]}" "$@"
}

run_test_program() {
  # Errors are routine while a test polls, and a backtrace for each is slow.
  export RUST_LIB_BACKTRACE=0
  # Some tests hold thousands of connections.
  ulimit -S -n "$(ulimit -H -n)"
  become inside lab_exec client -- "$@"
}
