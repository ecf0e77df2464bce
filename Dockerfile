FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --package toolberth \
    && install -D target/release/toolberth /image/usr/local/bin/toolberth

# The image holds the program, the libraries that it links, and the public certificate authorities.
RUN ldd /image/usr/local/bin/toolberth | grep -o '/[^ ]*' | xargs -I{} install -D {} /image{} \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/toolberth"]
