name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nightly:
    strategy:
      fail-fast: false
      matrix:
        target: [interop, upgrade, soak]
    # A whole machine, not a container: the lab makes namespaces and cgroups.
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
      CARGO_INCREMENTAL: 0
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade builds an earlier release from its commit.
          fetch-depth: 0
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Prepare the machine for five kubelets
        run: sudo sysctl fs.inotify.max_user_instances=1024
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/fairlead
            ~/.cache/go-build
            ~/.cargo/registry
            ~/go/pkg/mod
          key: nightly-${{ matrix.target }}-ubuntu-24.04-${{ hashFiles('Cargo.lock', 'e2e/tools', 'e2e/*/go.sum', 'e2e/oidc-provider/package-lock.json') }}
          restore-keys: nightly-${{ matrix.target }}-ubuntu-24.04-
      - name: Pick the order of the soak's faults
        if: matrix.target == 'soak'
        run: echo "SOAK_SEED=$SRANDOM" | tee -a "$GITHUB_ENV"
      - run: make "$TARGET"
