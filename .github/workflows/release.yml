# Builds a wheel for each platform and tries a merge with it. For a tag it drafts a release that holds the wheels,
# an extension repository of the same binaries, and the entry for DuckDB's community extensions.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install "cibuildwheel==3.*"
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*.whl

  release:
    needs: wheel
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Write the extension repository and the descriptor
        run: |
          for wheel in dist/*.whl; do
            unzip -oj "$wheel" '*.duckdb_extension' -d unpacked
            python3 scripts/write_repository.py unpacked/lake_compactor.duckdb_extension repository
          done
          tar --create --file dist/repository.tar repository
          envsubst < community/description.yml > dist/description.yml
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
