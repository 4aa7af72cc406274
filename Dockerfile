# The one image: weir-operator, weir-broker and weir, on PATH.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin weir-operator --bin weir-broker --bin weir \
    && install -D --strip --target-directory /programs \
        target/release/weir-operator target/release/weir-broker target/release/weir \
    && install -d /data

# A C library and the public certificate authorities, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /programs/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /data /var/lib/weir
USER 65532:65532
WORKDIR /var/lib/weir
EXPOSE 5672 5671 8080 9090
CMD ["weir", "--help"]
