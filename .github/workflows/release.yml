# Drafts a release with a wheel and an archive for each system.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe }
    runs-on: ${{ matrix.runner }}
    env:
      PROGRAM: target/${{ matrix.target }}/release/tt2perfetto${{ matrix.suffix }}
      ARCHIVE: tt2perfetto-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5

      # On Linux this builds in a container with an old C library, which suits the bare executable too.
      - name: Build the wheel and the executable
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: 2_28
          args: --release --locked --out wheels

      - name: Check the version and convert a sample
        run: |
          test "$("$PROGRAM" --version)" = "tt2perfetto ${GITHUB_REF_NAME#v}"
          "$PROGRAM" samples/gemm --strict

      - name: Pack the executable with its completions
        run: |
          mkdir -p dist "$ARCHIVE/completions"
          cp "$PROGRAM" README.md CHANGELOG.md LICENSE "$ARCHIVE"
          cp -R docs samples "$ARCHIVE"
          "$PROGRAM" completions bash > "$ARCHIVE/completions/tt2perfetto.bash"
          "$PROGRAM" completions zsh > "$ARCHIVE/completions/_tt2perfetto"
          "$PROGRAM" completions fish > "$ARCHIVE/completions/tt2perfetto.fish"
          "$PROGRAM" completions powershell > "$ARCHIVE/completions/_tt2perfetto.ps1"
          tar -czf "dist/$ARCHIVE.tar.gz" "$ARCHIVE"
          cp wheels/*.whl dist

      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist

  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes-file CHANGELOG.md
