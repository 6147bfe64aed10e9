# The `weir` command and the parameter_server example. From the repository's root:
#   docker build --file deploy/Dockerfile --tag tensorweir:0.1.0 .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --features weir/tls --bin weir --example parameter_server

FROM debian:bookworm-slim
# A container's first process ignores SIGTERM unless it has a handler, and the example has none. tini passes it on.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/target/release/weir /src/target/release/examples/parameter_server /usr/local/bin/
COPY --from=build /src/tools/data /usr/local/share/digits
USER 10001:10001
EXPOSE 2222
ENTRYPOINT ["tini", "--"]
CMD ["weir", "serve"]
