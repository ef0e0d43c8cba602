# The targets share one build folder and one lab.
.NOTPARALLEL:
.PHONY: help demo dist test lint unit e2e conformance interop upgrade soak bench generate tools

SHELL := bash
.SHELLFLAGS := -euo pipefail -c

help:
	@echo "make demo         start the lab and send requests through Fairlead"
	@echo "make dist         the programs, the image and the charts, in DIST (default: dist); PROFILE=debug is quicker"
	@echo "make test         lint, unit, e2e and conformance, with the time of each"
	@echo "make lint         rustfmt, clippy, gofmt, go vet, shellcheck, helm lint, actionlint and cargo-deny"
	@echo "make unit         the tests that need neither root nor the lab"
	@echo "make e2e          the end-to-end tests and the demo, on a lab of their own"
	@echo "make conformance  the Gateway API conformance suite, on a lab of its own"
	@echo "make interop      MetalLB, cert-manager, external-dns, older Kubernetes and conformance by tunnel, on a lab of its own"
	@echo "make upgrade      an upgrade from the release FROM (default: 0.1.0) under traffic, on a lab of its own"
	@echo "make soak         random faults under traffic, for SOAK_SECONDS, in the order that SOAK_SEED picks"
	@echo "make bench        the scenarios in BENCH (default: all) at BENCH_SCALE, on release builds"
	@echo "make generate     rewrite the CRDs, docs/api.md and the golden files"
	@echo "make tools        fetch the programs that the tests run; the other targets do so as they need them"

demo:
	@e2e/demo

dist: PROFILE = release
dist: DIST = dist
dist:
	deploy/dist "$(PROFILE)" "$(DIST)"

test:
	@e2e/suites

tools:
	@e2e/tools all >/dev/null

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features -- -D warnings
	"$$(e2e/tools go env GOROOT)/bin/gofmt" -d e2e/cert-manager e2e/conformance | (! grep .)
	e2e/tools go -C e2e/conformance vet
	"$$(e2e/tools path shellcheck)" --external-sources --check-sourced \
	  .ci/run deploy/dist deploy/pack-image e2e/demo e2e/lab e2e/suites e2e/tools
	"$$(e2e/tools path helm)" lint --strict deploy/fairlead-hub
	"$$(e2e/tools path helm)" lint --strict deploy/fairlead-agent --set hub.address=hub.example:8443 --set hub.token=x
	"$$(e2e/tools path actionlint)" -shellcheck "$$(e2e/tools path shellcheck)" .github/workflows/*.yaml
	"$$(e2e/tools path cargo-deny)" --locked check licenses bans sources

unit:
	"$$(e2e/tools path cargo-nextest)" nextest run --workspace
	cargo test --workspace --doc

e2e:
	e2e/lab down
	trap 'e2e/lab down' EXIT; e2e/lab up; e2e/lab test; e2e/demo

conformance:
	e2e/lab down
	trap 'e2e/lab down' EXIT; e2e/lab up; e2e/lab conformance --keep

interop:
	e2e/tools go -C e2e/cert-manager vet ./...
	e2e/lab down
	trap 'e2e/lab down' EXIT; e2e/lab up --interop; e2e/lab test --test interop --no-capture; \
	  e2e/lab test --test traffic; e2e/lab conformance --keep --tenant edge

upgrade: FROM = 0.1.0
upgrade:
	trap 'e2e/lab down' EXIT; e2e/lab up --from $(FROM); e2e/lab test --test upgrade --no-capture

soak: export SOAK_SECONDS ?= 600
soak: export SOAK_SEED ?= $(shell date +%s)
soak:
	e2e/lab down
	trap 'e2e/lab down' EXIT; e2e/lab up; e2e/lab test --test faults soak --no-capture

bench: BENCH_SCALE ?= 1
bench:
	e2e/tools bench
	e2e/lab down
	trap 'e2e/lab down' EXIT; e2e/lab up --release --wide; \
	  e2e/lab test --release --bench performance -- --keep --scale $(BENCH_SCALE) $(BENCH)

generate:
	UPDATE_GOLDEN=1 cargo test --workspace
