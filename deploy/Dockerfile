# From the repository's root:
#   docker build -f deploy/Dockerfile -t sidelock:0.1.0 .

# Cross-compiles, so that neither architecture is built under emulation.
FROM --platform=$BUILDPLATFORM docker.io/library/rust:1.95-bookworm AS build
ARG TARGETARCH
# etcd-client needs protoc and its includes; ring needs the target's C compiler.
RUN case "$TARGETARCH" in \
      amd64) cpu=x86_64 ;; \
      arm64) cpu=aarch64 ;; \
      *) echo "cannot build for $TARGETARCH: use amd64 or arm64" >&2; exit 1 ;; \
    esac \
 && echo "$cpu" > /cpu \
 && cross="crossbuild-essential-$TARGETARCH" \
 && if [ "$TARGETARCH" = "$(dpkg --print-architecture)" ]; then cross=build-essential; fi \
 && apt-get update \
 && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev "$cross" \
 && rustup target add "$cpu-unknown-linux-gnu"
ENV CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=x86_64-linux-gnu-gcc \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
WORKDIR /src
COPY . .
RUN deploy/build-rootfs /rootfs --release --target "$(cat /cpu)-unknown-linux-gnu"

# deploy/build-image replaces this stage with files built on the host.
FROM scratch AS rootfs
COPY --from=build /rootfs/ /

# Stands in for your app's image in the examples: a shell, and `sidelock run`.
FROM docker.io/library/busybox:1.37 AS example
COPY --from=rootfs /usr/local/bin/sidelock /usr/local/bin/
USER 65532:65532

FROM scratch
LABEL org.opencontainers.image.title=sidelock \
      org.opencontainers.image.source=https://git.invalid/sidelock \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=rootfs / /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/sidelock"]
CMD ["serve"]
