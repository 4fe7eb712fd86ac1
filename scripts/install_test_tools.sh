#!/usr/bin/env bash
# Installs the test servers, cargo-deny and the other DuckDB versions under the given folder, which already holds the venv.
# Programs that the machine has are used as they are. The tests find all of them in the folder's bin/.
set -euo pipefail
tools=$1
mkdir -p "$tools/bin"

from_conda_forge() {
  local package=$1 conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "The tests need $package. Put it on the PATH, or install micromamba so that it can be fetched." >&2
    exit 1
  }
  rm -rf "${tools:?}/$package"
  "$conda" create --yes --quiet --prefix "$tools/$package" --override-channels --channel conda-forge "$package"
}

# Links the program, from the PATH or else from the first of the given folders that has it.
link() {
  local program=$1 found
  shift
  found=$(IFS=:; PATH="$PATH:$*" command -v "$program") && ln -sf "$found" "$tools/bin/$program"
}

link_postgres() {
  local folders=(/usr/lib/postgresql/*/bin "$tools/postgresql/bin")
  link initdb "${folders[@]}" && link postgres "${folders[@]}"
}

if ! link_postgres; then
  # Under root the server runs as another user, who may be unable to read this folder.
  if [[ $EUID == 0 ]] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq postgresql
  else
    from_conda_forge postgresql
  fi
  link_postgres
fi

if ! link minio "$tools/minio-server/bin"; then
  from_conda_forge minio-server
  link minio "$tools/minio-server/bin"
fi

if ! link cargo-deny "$tools/cargo-deny/bin"; then
  from_conda_forge cargo-deny
  link cargo-deny "$tools/cargo-deny/bin"
fi

if ! link azurite-blob "$tools/azurite/node_modules/.bin"; then
  if npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$tools/azurite" azurite@3.35.0; then
    link azurite-blob "$tools/azurite/node_modules/.bin"
  else
    echo "Azurite could not be installed with npm, so the Azure tests will be skipped." >&2
  fi
fi

duckdb() {
  local version=$1
  shift
  [[ -d $tools/duckdb-$version ]] || "$tools/venv/bin/python" -m pip install --quiet --disable-pip-version-check \
    --no-deps --target "$tools/duckdb-$version" "duckdb==$version" "$@"
}

duckdb 1.5.1
duckdb 1.5.2 duckdb-extension-ducklake==1.5.2 duckdb-extension-httpfs==1.5.2
duckdb 1.5.6
duckdb 2.0.1

# dbt and mypy need different versions of one library, so dbt has an environment of its own.
[[ -d $tools/dbt ]] || "$tools/venv/bin/python" -m venv "$tools/dbt"
"$tools/dbt/bin/python" -m pip install --quiet --disable-pip-version-check \
  dbt-core==1.11.16 dbt-duckdb==1.12.0 duckdb==1.5.5 tqdm==4.70.2
ln -sf "$tools/dbt/bin/dbt" "$tools/bin/dbt"
