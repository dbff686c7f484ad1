# A CK Workbench bundle. Source this file in the shell that starts the server: . /path/to/env.sh
# It points AITER at the tables beside it. A shell other than bash or zsh must source it from this folder.

#FIND_CONFIGS

# _ckw_patched PATCH: whether AITER has every line that the patch adds.
_ckw_patched() {
    _ckw_theirs=$(_ckw_configs)/../../../.. || return
    _ckw_file=$(sed -n 's|^+++ b/||p' "$1")
    [ -f "$_ckw_theirs/$_ckw_file" ] || _ckw_theirs=$_ckw_theirs/aiter_meta
    [ -f "$_ckw_theirs/$_ckw_file" ] && ! sed -n 's/^+ / /p' "$1" | grep -qvxFf "$_ckw_theirs/$_ckw_file"
}

# _ckw_use VARIABLE TABLE CONFIG...: sets the variable, but only if AITER has the configs and the patch that the table relies on.
_ckw_use() {
    _ckw_variable=$1 _ckw_table=$_ckw_here/$2 _ckw_why=
    shift 2
    case $_ckw_table in *:*) _ckw_why="AITER splits it at colons, so move this folder to a path that has none" ;; esac
    for _ckw_file in "$@"; do
        if ! _ckw_theirs=$(_ckw_configs) || ! cmp -s "$_ckw_here/triton/$_ckw_file" "$_ckw_theirs/$_ckw_file"; then
            _ckw_why="its Triton configs are not installed: run triton-configs.sh install"
            break
        fi
    done
    if [ -f "$_ckw_table.patch" ] && ! _ckw_patched "$_ckw_table.patch"; then
        _ckw_why="AITER lacks the instances of $_ckw_table.patch: apply it, as report.html says"
    fi
    [ -f "$_ckw_table" ] || _ckw_why="there is no $_ckw_table: source env.sh from its own folder"
    if [ -n "$_ckw_why" ]; then
        printf 'env.sh: %s is not set: %s\n' "$_ckw_variable" "$_ckw_why" >&2
        _ckw_status=1
    else
        export "$_ckw_variable=$_ckw_table"
    fi
}

_ckw_here=$PWD _ckw_status=0
if [ -n "${BASH_VERSION:-}${ZSH_VERSION:-}" ]; then
    _ckw_here=$(dirname -- "$(readlink -f -- "${BASH_SOURCE:-$0}")")
fi

#FILES

unset -f _ckw_use _ckw_patched _ckw_configs
unset _ckw_here _ckw_variable _ckw_table _ckw_why _ckw_file _ckw_theirs
[ "$_ckw_status" = 0 ]
