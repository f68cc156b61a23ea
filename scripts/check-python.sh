#!/bin/sh
# Formats, lints and type-checks the library that evaluates .aurora files. Debian 12 has no ruff, so
# both tools come from conda-forge, into node_modules.
set -eu
cd "$(dirname "$0")/.."
tools=$PWD/node_modules/.cache/python-checks

if [ ! -x "$tools/bin/mypy" ]; then
  if ! command -v micromamba >/dev/null; then
    echo 'Install micromamba, which fetches ruff and mypy.' >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$tools" --channel conda-forge ruff=0.16 mypy=2.3
fi

cd src/aurora/python
"$tools/bin/ruff" format --no-cache --check
"$tools/bin/ruff" check --no-cache
"$tools/bin/mypy" --cache-dir "$tools/mypy-cache"
