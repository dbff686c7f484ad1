# Shared by scripts/run and scripts/test, which source it and call `set_up`. Writes nothing to standard output.
# shellcheck shell=bash

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
venv=$root/.venv
python=$venv/bin/python

APT_PACKAGES="fontconfig fonts-dejavu-core libdbus-1-3 libegl1 libgl1 libglib2.0-0 libx11-xcb1 libxcb-cursor0 \
libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-sync1 \
libxcb-xfixes0 libxcb-xkb1 libxkbcommon-x11-0 libice6 libsm6"
DNF_PACKAGES="fontconfig dejavu-sans-fonts dbus-libs glib2 libglvnd-egl libglvnd-glx libX11-xcb libxkbcommon-x11 \
xcb-util-cursor xcb-util-image xcb-util-keysyms xcb-util-renderutil xcb-util-wm libICE libSM"

say() { echo "ck-workbench: $*" >&2; }
die() { say "$*"; exit 2; }

# set_up run|dev: make .venv ready; `dev` adds the linters and pytest.
set_up() {
    if ! is_set_up "$1"; then
        mkdir -p "$venv" || die "cannot create $venv"
        (
            if command -v flock >/dev/null; then flock 9; fi
            is_set_up "$1" || install_all "$1"
        ) 9<"$root/pyproject.toml" >&2 </dev/null
    elif [[ -e $venv/qt-missing && -n ${DISPLAY:-}${WAYLAND_DISPLAY:-} ]]; then
        report_qt
    fi
}

# A virtual environment holds absolute paths, so a checkout that has moved is set up again too.
fingerprint() { echo "$root"$'\n'"$(<"$root/pyproject.toml")"; }
is_set_up() { [[ -x $python && -f $venv/ready-$1 && $(<"$venv/ready-$1") == "$(fingerprint)" ]]; }

install_all() {
    if [[ -e $venv/unfinished ]] || ! "$python" -m pip --version &>/dev/null; then
        make_venv
    fi
    if ! has_torch "$python"; then  # the project takes any torch, and this is the one that it is tested with
        say "installing torch, since this Python has none"
        pip_install torch==2.13.0
    fi
    say "installing the project into $venv"
    pip_install --no-deps --editable "$root"
    requirements "$1" >"$venv/requirements.txt"
    pip_install --requirement "$venv/requirements.txt"
    has_qt || install_qt || true
    report_qt
    rm -f "$venv/unfinished"
    fingerprint | tee "$venv/ready-run" >"$venv/ready-$1"
}

# All but torch. Given torch, pip would also enforce what that requires, and so might hide the caller's own Triton.
requirements() {
    "$python" - "$1" <<'PYTHON'
import importlib.metadata, sys

for line in importlib.metadata.requires("ck-workbench"):
    requirement, _, marker = line.partition(";")
    if requirement != "torch" and (not marker or f"extra == '{sys.argv[1]}'" in marker):
        print(requirement)
PYTHON
}

pip_install() {
    "$python" -m pip install --quiet --disable-pip-version-check "$@" || die "pip could not install ${*: -1}"
}

has_torch() { "$1" -c 'import importlib.util as u; t = u.find_spec("torch"); raise SystemExit(not (t and t.origin))'; }

# Half-installed packages look whole to pip, so `unfinished` makes an interrupted first set-up start afresh.
make_venv() {
    local caller
    caller=$(PATH=${PATH//"$venv/bin:"/} command -v "${PYTHON:-python3}") ||
        die "${PYTHON:-python3} was not found: install Python 3.10 or later, or name it in PYTHON"
    "$caller" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        die "$caller is older than Python 3.10: name a newer one in PYTHON"
    "$caller" -m venv --clear "$venv" || die "$caller cannot make a virtual environment (on Debian: python3-venv)"
    touch "$venv/unfinished"
    if has_torch "$caller"; then
        say "using the torch of $caller"
        borrow_packages "$caller"
    fi
}

# --system-site-packages reaches only the base interpreter, and the caller may be a virtual environment itself.
# Its folders go after our own. pip sees what they hold, and never changes anything outside .venv.
borrow_packages() {
    "$1" - >"$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/callers-packages.pth" <<'PYTHON'
import site, sys

folders = {*site.getsitepackages(), site.getusersitepackages()}
for folder in filter(folders.__contains__, sys.path):
    print(f"import site; site.addsitedir({folder!a})")
PYTHON
}

has_qt() {
    local qt
    qt=$("$python" -c 'import importlib.util as u; print(u.find_spec("PySide6").submodule_search_locations[0])')/Qt
    [[ $(ldd "$qt/plugins/platforms/libqxcb.so" 2>/dev/null) != *"not found"* && -n $(fc-list 2>/dev/null) ]]
}

qt_command() {
    if command -v apt-get >/dev/null; then
        echo "apt-get update -qq && apt-get install -qq -y --no-install-recommends $APT_PACKAGES"
    elif command -v dnf >/dev/null; then
        echo "dnf install -q -y $DNF_PACKAGES"
    fi
}

install_qt() {
    local as_root=()
    if ((EUID)); then
        sudo -n true 2>/dev/null || return
        as_root=(sudo -n)
    fi
    say "installing the system libraries that Qt needs"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive sh -c "$(qt_command)"
}

report_qt() {
    if has_qt; then
        rm -f "$venv/qt-missing"
        return
    fi
    touch "$venv/qt-missing"
    if [[ -n $(qt_command) ]]; then
        say "the window needs system libraries (the other commands do not). Run: sudo sh -c '$(qt_command)'"
    else
        say "the window needs your system's equivalents of these packages (the other commands do not): $APT_PACKAGES"
    fi
}
