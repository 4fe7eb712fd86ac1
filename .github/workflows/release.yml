# Builds a wheel for each platform, and tests it there. For a tag it drafts a release that holds the wheels, the source
# package, an extension repository of the same binaries, and the entry for DuckDB's community extensions.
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
      - run: python -m pip install --requirement requirements-dist.txt
      - run: python scripts/build_dist.py
      - run: python scripts/try_wheel.py
      - name: Merge and report with the newest DuckDB that the wheel accepts
        shell: bash
        run: |
          python -m pip install dist/*.whl
          python examples/first_merge.py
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
      - name: Write the source package, the extension repository and the descriptor
        run: |
          pipx run build --sdist
          for wheel in dist/*.whl; do
            unzip -oj "$wheel" '*.duckdb_extension' -d unpacked
            python3 scripts/write_repository.py unpacked/lake_compactor.duckdb_extension repository
          done
          tar --create --file dist/repository.tar repository
          envsubst < community/description.yml > dist/description.yml
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
