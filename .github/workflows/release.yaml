# A tag such as v0.1.0 publishes the image, and the image's own binaries.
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

  publish:
    needs: binary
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
      - name: Publish the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          for arch in amd64 arm64; do
            mkdir "$arch" && tar -xf "rootfs-$arch.tar" -C "$arch"
            buildah build --file deploy/Dockerfile --platform "linux/$arch" \
              --build-context "rootfs=$arch" --manifest "$image" .
          done
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          buildah manifest push --all "$image" "docker://$image"
      - name: Publish the binaries
        run: |
          sha256sum sidelock-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes sidelock-*.tar.gz SHA256SUMS
