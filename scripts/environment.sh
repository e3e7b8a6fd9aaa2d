# Sourced by the other scripts. `prepare EXTRA` installs the project with that extra into a virtual
# environment (.venv, or $ADCOMPILER_VENV), and puts the environment first on PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${ADCOMPILER_VENV:-$root/.venv}

find_python() {
    local candidate
    for candidate in ${PYTHON:-python3 python python3.13 python3.12 python3.11}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    echo "adcompiler needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

prepare() {
    local python stamp=$venv/installed-$1.toml
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        python=$(find_python)
        echo "Creating $venv" >&2
        "$python" -m venv "$venv"
        rm -f "$venv"/installed-*.toml
    fi
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        echo "Installing adcompiler[$1]" >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root[$1]"
        cp "$root/pyproject.toml" "$stamp"
    fi
    export PATH=$venv/bin:$PATH
}
