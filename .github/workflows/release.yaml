# On a version tag: has release/run make and push a release, signs it, and attaches its files. docs/releases.md has the settings.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RELEASE_TAG: ${{ github.ref_name }}

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
      - if: runner.os == 'Linux'
        uses: anchore/sbom-action/download-syft@v0
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes buildah
      - if: runner.os == 'macOS'
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: release/run build
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # The signatures name this workflow, so there is no key to keep.
      id-token: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
      REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}
      REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || (startsWith(vars.REGISTRY, 'ghcr.io/') && github.token) || '' }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - uses: sigstore/cosign-installer@v4.0.0
      - run: release/run publish
      - name: Sign the image, the chart and the checksums
        run: |
          cosign login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          xargs cosign sign --yes --recursive <dist/pushed.txt
          cosign sign-blob --yes --bundle dist/SHA256SUMS.sigstore.json dist/SHA256SUMS
      - run: gh release create "$RELEASE_TAG" --notes "See CHANGELOG.md." dist/*
        env:
          GH_TOKEN: ${{ github.token }}
