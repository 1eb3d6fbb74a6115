# From the top of the repository: docker build -f manifests/Dockerfile -t REGISTRY/tenon:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /tenon
COPY . .
RUN cargo build --locked --release && strip target/release/tenon

# A C library and root certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /tenon/target/release/tenon /usr/local/bin/tenon
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tenon"]
CMD ["run"]
