# Sourced by the other scripts: `prepare EXTRAS` makes .venv if need be, installs the project there, and activates it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

prepare() {
    [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
    export PATH="$PWD/.venv/bin:$PATH"
    local stamp=".venv/installed-$1"
    # Even an editable install copies the JupyterLab bundle.
    local inputs=(pyproject.toml labextension/prebuilt/sources.sha256)
    if ! cat "${inputs[@]}" | cmp -s - "$stamp"; then
        python -m pip install --quiet --editable ".[$1]"
        cat "${inputs[@]}" > "$stamp"
    fi
}

# `need PROGRAM PACKAGE`: install a Debian package if that takes no password, or else say what is missing.
need() {
    command -v "$1" >/dev/null && return
    if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
        apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${@:2}" >/dev/null
    else
        echo "$1 is missing. On Debian or Ubuntu: sudo apt install ${*:2}" >&2
        return 1
    fi
}
