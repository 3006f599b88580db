# A tag such as v0.1.0 publishes the image, and attaches binaries, wheels and the clients' packages.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  binary:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file deploy/Dockerfile --target rootfs --output rootfs .
      - name: Check the version and the size, and take a lock
        run: |
          PATH=$PWD/rootfs/usr/local/bin:$PATH
          test "$(sidelock --version)" = "sidelock ${GITHUB_REF_NAME#v}"
          test "$(du -sb rootfs | cut -f1)" -lt 20000000
          sidelock serve --dev &
          sidelock run --wait 10s release -- true
          kill $!
      - run: tar -czf "sidelock-$GITHUB_REF_NAME-linux-$ARCH.tar.gz" LICENSE -C rootfs/usr/local/bin sidelock
      # As an archive, because artifacts lose their files' modes.
      - run: tar -cf "rootfs-$ARCH.tar" -C rootfs .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: |
            sidelock-*.tar.gz
            rootfs-*.tar

  wheel:
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm}
          - {target: x86_64-apple-darwin, runner: macos-15-intel, archive: darwin-amd64}
          - {target: aarch64-apple-darwin, runner: macos-15, archive: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y protobuf-compiler libprotobuf-dev
      - if: runner.os == 'macOS'
        run: brew install protobuf
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: pip install maturin==1.16.0
      - run: deploy/build-wheel dist --release --target ${{ matrix.target }}
      - name: Install it, check the version, and take a lock
        run: |
          pip install dist/*.whl
          test "$(sidelock --version)" = "sidelock ${GITHUB_REF_NAME#v}"
          sidelock serve --dev &
          sidelock run --wait 10s release -- true
          kill $!
      - name: Pack the wheel's binary, where there is no image to take one from
        if: matrix.archive
        run: |
          tar -czf "dist/sidelock-$GITHUB_REF_NAME-${{ matrix.archive }}.tar.gz" \
            LICENSE -C "$(dirname "$(command -v sidelock)")" sidelock
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  clients:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 17
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: deploy/build-clients dist
      - uses: actions/upload-artifact@v4
        with:
          name: clients
          path: dist

  publish:
    needs: [binary, wheel, clients]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: dist
      - name: Publish the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          for arch in amd64 arm64; do
            mkdir "$arch" && tar -xf "dist/rootfs-$arch.tar" -C "$arch"
            buildah build --file deploy/Dockerfile --platform "linux/$arch" \
              --build-context "rootfs=$arch" --manifest "$image" .
          done
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          buildah manifest push --all "$image" "docker://$image"
      - name: Publish the files
        working-directory: dist
        run: |
          sha256sum sidelock* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes sidelock* SHA256SUMS
