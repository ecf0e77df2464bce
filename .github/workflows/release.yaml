# On a version tag: publishes the image and the chart to the registry in the repository variable REGISTRY (a host and
# a path), and attaches the binaries, the chart and the definitions to a release.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the chart's version
        run: |
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/toolberth/Chart.yaml

  binaries:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 build --release --locked --package toolberth
      - run: tar -czf "toolberth-${{ matrix.platform }}.tar.gz" LICENSE -C target/release toolberth
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: toolberth-*.tar.gz

  images:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: docker login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - run: docker build --push --tag "$REGISTRY/toolberth:${GITHUB_REF_NAME#v}-${{ matrix.architecture }}" .

  publish:
    needs: [binaries, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish one image for both architectures
        run: |
          image=$REGISTRY/toolberth:${GITHUB_REF_NAME#v}
          docker login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Publish the chart, pointing at that image
        run: |
          sed -i "s|^  repository: .*|  repository: $REGISTRY/toolberth|" charts/toolberth/values.yaml
          helm package charts/toolberth --destination dist
          helm registry login "${REGISTRY%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push dist/toolberth-*.tgz "oci://$REGISTRY/charts"
      - name: Create the release
        run: |
          cp charts/toolberth/files/crds.yaml dist
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --notes "See CHANGELOG.md." dist/* SHA256SUMS
