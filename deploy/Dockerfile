# One image with all four programs; each pod picks its own by command. Build it from the root of the checkout:
#
#   docker build --file deploy/Dockerfile --tag fairlead .
#
# `make dist` packs the same programs without Docker.

ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked --package fairlead-hub --package fairlead-agent --package fairlead-tunnel \
      --package fairlead-forwarder \
    && cd target/release && install -D -t /programs fairlead-hub fairlead-agent fairlead-tunnel fairlead-forwarder

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="Fairlead" \
      org.opencontainers.image.description="Load balancers as a service for a fleet of Kubernetes clusters" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="0.2.0"
COPY LICENSE /usr/share/licenses/
COPY --from=build /programs/ /usr/local/bin/
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
CMD ["/usr/local/bin/fairlead-hub", "--help"]
