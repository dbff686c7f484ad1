# A CK Workbench bundle. Source this file in the shell that starts the server: . /path/to/env.sh
# It points AITER at the tables beside it. A shell other than bash or zsh must source it from this folder.

#FIND_CONFIGS

# _ckw_use VARIABLE TABLE CONFIG...: sets the variable, but only if the configs that the table relies on are installed.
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

unset -f _ckw_use _ckw_configs
unset _ckw_here _ckw_variable _ckw_table _ckw_why _ckw_file _ckw_theirs
[ "$_ckw_status" = 0 ]
