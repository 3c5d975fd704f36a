# A tag such as v0.1.0 publishes images, charts, CLI archives, install.yaml, an SBOM and checksums.
name: release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  BINARIES: ephor ephor-admission ephor-background ephor-cleanup ephor-reports ephor-ui

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        name: Check that the tag is the version of the crates and the charts
        run: |
          version=${GITHUB_REF_NAME#v}
          grep --fixed-strings --line-regexp "version = \"$version\"" Cargo.toml
          for chart in deploy/charts/ephor{,-ui}; do grep --fixed-strings --line-regexp "appVersion: $version" "$chart/Chart.yaml"; done
          for chart in deploy/charts/*; do grep --fixed-strings --line-regexp "version: $version" "$chart/Chart.yaml"; done
          printf 'version=%s\nregistry=%s\n' "$version" "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_OUTPUT"
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the user namespace in which the images are started
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, os: linux, arch: amd64}
          - {runner: ubuntu-24.04-arm, os: linux, arch: arm64}
          - {runner: macos-15, os: darwin, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
      REGISTRY: ${{ needs.check.outputs.registry }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install
      # There is no control plane for arm64 on conda-forge, and so no profile.
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.arch == 'amd64'
      - name: Build with a profile
        if: matrix.arch == 'amd64'
        run: |
          rustup component add llvm-tools
          cargo xtask bench optimize
          echo "BINARIES=--binaries=target/optimized" >> "$GITHUB_ENV"
      - name: Push the images
        if: matrix.os == 'linux'
        env:
          TOKEN: ${{ github.token }}
        run: |
          sudo apt-get update && sudo apt-get install --yes skopeo
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          cargo xtask images ${BINARIES:+"$BINARIES"} --registry "$REGISTRY" --tag "$VERSION-${{ matrix.arch }}"
      - name: Pack the CLI
        run: |
          cargo build --release --locked --workspace --bin ephor
          cp LICENSE target/release
          tar --create --gzip --file "ephor-$VERSION-${{ matrix.os }}-${{ matrix.arch }}.tar.gz" -C target/release ephor LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: cli-${{ matrix.os }}-${{ matrix.arch }}
          path: ephor-*.tar.gz

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.check.outputs.version }}
      REGISTRY: ${{ needs.check.outputs.registry }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - uses: azure/setup-helm@v4
      - name: Join the images of both architectures
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          for binary in $BINARIES; do
            image=$REGISTRY/ephor/$binary:$VERSION
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
      - name: Push the charts, with the registry in place of its placeholder
        run: |
          sed --in-place "s|registry.example.com|$REGISTRY|" deploy/charts/ephor{,-ui}/values.yaml deploy/install.yaml
          cp deploy/install.yaml dist
          helm package deploy/charts/* --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          for chart in dist/*.tgz; do helm push "$chart" "oci://$REGISTRY/ephor/charts"; done
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          output-file: dist/ephor.spdx.json
          upload-artifact: false
          upload-release-assets: false
      - name: Publish
        working-directory: dist
        run: |
          sha256sum -- * > ../checksums.txt
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- * ../checksums.txt
