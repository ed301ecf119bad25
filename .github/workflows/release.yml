name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  cargo-install:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: rustup update stable
      - name: The tag names the workspace's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo xtask dist check-install

  archive:
    strategy:
      matrix:
        # Each is built where it can be run. musl, because a static glibc still loads the modules
        # that a host's nsswitch.conf names, and they may be of another version.
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup update stable && rustup target add "$TARGET"
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes buildah musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: cargo xtask dist --target "$TARGET"
      - if: runner.os == 'Linux'
        run: sudo --preserve-env env "PATH=$PATH" target/debug/xtask dist image --check
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/dist/osstream-*
          if-no-files-found: error

  publish:
    needs: [checks, cargo-install, archive]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: target/dist
          merge-multiple: true
      - run: rustup update stable
      - name: Package the chart, with this release's image
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          echo "IMAGE=$image" >> "$GITHUB_ENV"
          sed -i "s|^image: .*|image: $image|" deploy/chart/values.yaml
          helm package deploy/chart --destination target/dist
      - name: Write the krew manifest and the checksums
        run: |
          home="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          cargo xtask dist krew --homepage "$home" --base-url "$home/releases/download/$GITHUB_REF_NAME"
      - name: Push one image for both architectures
        run: |
          buildah login --username "$GITHUB_ACTOR" --password-stdin "${IMAGE%%/*}" <<< "$GH_TOKEN"
          buildah manifest create both
          for archive in target/dist/osstream-*-image-*.tar; do
            buildah manifest add both "oci-archive:$archive"
          done
          buildah manifest push --all both "docker://$IMAGE"
      - name: Publish
        run: |
          options=(--verify-tag --generate-notes --notes "The image is \`$IMAGE\`.")
          [[ $GITHUB_REF_NAME != *-* ]] || options+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${options[@]}" target/dist/*
