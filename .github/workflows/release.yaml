# A tag such as v0.1.0 publishes everything. CONTRIBUTING.md lists the secrets.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  # No registry takes a version back, so nothing is published until all of it has installed.
  rehearse:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 17
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: sudo apt-get update
      - name: Allow the user namespaces that buildah makes
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/rehearse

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
      - name: Resolve names on another Linux
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          tests/release/other-linux rootfs/usr/local/bin/sidelock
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
      - run: pip install maturin==1.16.0 wheel==0.48.0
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

  # A job for each registry, so that one that fails can be run again alone.
  publish:
    needs: [rehearse, binary, wheel, clients]
    strategy:
      fail-fast: false
      matrix:
        part: [image, chart, go, python, node, java, rust]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: ${{ runner.temp }}/dist

      - if: matrix.part == 'image' || matrix.part == 'chart'
        env:
          PART: ${{ matrix.part }}
          USERNAME: ${{ secrets.REGISTRY_USERNAME || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          registry=$(scripts/names | sed -n 's|^image=\([^/]*\).*|\1|p')
          [[ $registry != ghcr.io ]] || PASSWORD=${PASSWORD:-$GITHUB_TOKEN}
          # Both buildah and Helm read Docker's logins.
          docker login --username "$USERNAME" --password-stdin "$registry" <<<"$PASSWORD"
          deploy/publish "$PART" "$RUNNER_TEMP/dist"

      - if: matrix.part == 'go'
        run: deploy/publish go "$RUNNER_TEMP/dist"

      - if: matrix.part == 'python'
        env:
          TWINE_PASSWORD: ${{ secrets.PYPI_TOKEN }}
        run: pipx install twine==7.0.0 && deploy/publish python "$RUNNER_TEMP/dist" --skip-existing

      - if: matrix.part == 'node'
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          npm config set "$(npm config get registry | sed 's/^https://'):_authToken" "$NPM_TOKEN"
          deploy/publish node "$RUNNER_TEMP/dist"

      - if: matrix.part == 'java'
        uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 17
          server-id: central
          server-username: MAVEN_USERNAME
          server-password: MAVEN_PASSWORD
      - if: matrix.part == 'java'
        env:
          MAVEN_USERNAME: ${{ secrets.MAVEN_USERNAME }}
          MAVEN_PASSWORD: ${{ secrets.MAVEN_PASSWORD }}
          MAVEN_GPG_KEY: ${{ secrets.MAVEN_GPG_KEY }}
          MAVEN_GPG_PASSPHRASE: ${{ secrets.MAVEN_GPG_PASSPHRASE }}
        run: deploy/publish java "$RUNNER_TEMP/dist"

      - if: matrix.part == 'rust'
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: |
          rustup toolchain install 1.95 --profile minimal && rustup default 1.95
          deploy/publish rust "$RUNNER_TEMP/dist"

  announce:
    needs: publish
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: |
          rm rootfs-*.tar
          sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./* "$RUNNER_TEMP/SHA256SUMS"
