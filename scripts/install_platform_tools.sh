#!/usr/bin/env bash
# Installs what it takes to build for another platform on Debian or Ubuntu for x86-64, or to run that platform's Python.
#   install_platform_tools.sh FOLDER build|run linux_arm64|windows_amd64
set -euo pipefail
tools=$1 purpose=$2 platform=$3
rust=1.94.0

from_debian() {
  dpkg-query --status "$@" >/dev/null 2>&1 && return
  if [[ $EUID != 0 ]]; then
    echo "This needs some packages. Run: sudo apt-get install $*" >&2
    exit 1
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

from_conda_forge() {
  local prefix=$1
  shift
  [[ -e $prefix/.complete ]] && return
  command -v micromamba >/dev/null || {
    echo "This needs micromamba on the PATH, to fetch: $*" >&2
    exit 1
  }
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  touch "$prefix/.complete"
}

install_rust() {
  from_conda_forge "$tools/rust" --no-deps "rust=$rust" "rust-src=$rust" \
    "rust-std-x86_64-unknown-linux-gnu=$rust" "rust-std-aarch64-unknown-linux-gnu=$rust"
}

# Writes the program `python` of the platform, as a script that begins with these lines.
write_python() {
  printf '%s\n' '#!/bin/bash' "$@" >"$tools/$platform/python"
  chmod +x "$tools/$platform/python"
}

case "$purpose $platform" in
"build linux_arm64")
  install_rust
  ;;
"build windows_amd64")
  install_rust
  from_debian gcc-mingw-w64-x86-64-win32
  # conda-forge has no standard library for MinGW. Cargo builds it from source, except for these two objects.
  objects=$tools/rust/lib/rustlib/x86_64-pc-windows-gnu/lib
  mkdir -p "$objects"
  for name in rsbegin rsend; do
    [[ -e $objects/$name.o ]] || RUSTC_BOOTSTRAP=1 "$tools/rust/bin/rustc" --target x86_64-pc-windows-gnu --emit obj \
      -o "$objects/$name.o" "$tools/rust/lib/rustlib/src/rust/library/rtstartup/$name.rs"
  done
  ;;
"run linux_arm64")
  from_debian qemu-user libc6-arm64-cross
  from_conda_forge "$tools/$platform/conda" --platform linux-aarch64 python=3.11
  # With -0, this script is sys.executable, so that child processes are emulated too.
  write_python "export PYTHONHOME='$tools/$platform/conda' LD_LIBRARY_PATH='$tools/$platform/conda/lib'" \
    "exec qemu-aarch64 -L /usr/aarch64-linux-gnu -0 \"\$0\" '$tools/$platform/conda/bin/python3.11' \"\$@\""
  ;;
"run windows_amd64")
  from_debian wine wine64 gcc-mingw-w64-x86-64-win32
  from_conda_forge "$tools/$platform/conda" --platform win-64 python=3.11
  x86_64-w64-mingw32-gcc -shared -o "$tools/$platform/conda/bcryptprimitives.dll" test/harness/process_prng.c -ladvapi32
  # Python under Wine cannot start unless its three streams are pipes or a terminal.
  write_python "set -o pipefail" \
    "export WINEPREFIX='$tools/$platform/wine' WINEDEBUG=-all WINEDLLOVERRIDES='bcryptprimitives=n;mscoree,mshtml='" \
    "true | wine '$tools/$platform/conda/python.exe' \"\$@\" 2>&1 | cat"
  ;;
*)
  echo "There is no way to $purpose $platform on this machine. The release workflow does it on that platform." >&2
  exit 1
  ;;
esac
