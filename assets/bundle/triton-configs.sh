#!/bin/sh
# Copies this bundle's Triton configs into AITER, or puts AITER's own back: sh triton-configs.sh install|undo
# What a config replaces is kept beside it as NAME.before-ck-workbench, which is empty if there was no such file.
set -eu

#FIND_CONFIGS

action=${1:-}
case $action in install | undo) ;; *) echo "usage: sh triton-configs.sh install|undo" >&2; exit 2 ;; esac
here=$(dirname -- "$(readlink -f -- "$0")")
configs=$(_ckw_configs)
status=0

# Copies a file so that a server that is starting never reads half of it.
put() {
    cat -- "$1" >"$2.partial"
    mv -f -- "$2.partial" "$2"
}

config() {
    ours=$here/triton/$1 theirs=$configs/$1
    saved=$theirs.before-ck-workbench
    case $pass in
    check)
        if [ ! -d "${theirs%/*}" ] || [ ! -w "${theirs%/*}" ] || [ ! -f "$ours" ]; then
            printf 'Nothing was installed: %s cannot be copied into %s\n' "$ours" "${theirs%/*}" >&2
            exit 1
        fi
        ;;
    install)
        if [ ! -e "$saved" ]; then
            if [ -e "$theirs" ]; then put "$theirs" "$saved"; else : >"$saved"; fi
        fi
        put "$ours" "$theirs"
        printf 'installed %s\n' "$theirs"
        ;;
    undo)
        if [ ! -e "$saved" ]; then
            return 0
        elif ! cmp -s "$ours" "$theirs"; then
            printf '%s is not from this bundle, so it stays. What was there first is in %s\n' "$theirs" "$saved" >&2
            status=1
        elif [ -s "$saved" ]; then
            mv -f -- "$saved" "$theirs"
            printf 'restored %s\n' "$theirs"
        else
            rm -f -- "$theirs" "$saved"
            printf 'removed %s\n' "$theirs"
        fi
        ;;
    esac
}

every_config() {
#FILES
}

if [ "$action" = install ]; then
    pass=check
    every_config
fi
pass=$action
every_config
exit $status
