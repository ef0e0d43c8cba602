name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    # A whole machine, not a container: the lab makes namespaces and cgroups.
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      # Fixed, since each release of clippy brings new warnings.
      RUSTUP_TOOLCHAIN: 1.95.0
      CARGO_INCREMENTAL: 0
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - name: Prepare the machine for five kubelets
        run: sudo sysctl fs.inotify.max_user_instances=1024
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/fairlead
            ~/.cache/go-build
            ~/.cargo/registry
            ~/go/pkg/mod
          key: ubuntu-24.04-${{ hashFiles('Cargo.lock', 'e2e/tools', 'e2e/conformance/go.sum', 'e2e/oidc-provider/package-lock.json') }}
          restore-keys: ubuntu-24.04-
      - run: make test
