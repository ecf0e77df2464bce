FROM docker.io/library/rust:1.95-bookworm AS build
# It writes the list of crates into the program, where scanners and the SBOM find it.
RUN cargo install --locked --debug cargo-auditable@0.7.8
WORKDIR /source
COPY . .
ARG TOOLBERTH_COMMIT
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo auditable build --profile dist --locked --package toolberth \
    && install -D target/dist/toolberth /image/usr/local/bin/toolberth

# Beside the program, the image holds the libraries that it links and the public certificate authorities. Debian's
# record of each of those packages tells scanners its version.
RUN ldd /image/usr/local/bin/toolberth | grep -o '/[^ ]*' | xargs -I{} install -D {} /image{} \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && install -D -m 644 /etc/os-release /image/etc/os-release \
    && mkdir -p /image/var/lib/dpkg/status.d \
    && for package in libc6 libgcc-s1 ca-certificates; do \
        dpkg-query --status $package >/image/var/lib/dpkg/status.d/$package || exit 1; \
    done

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/toolberth"]
