# Prints the folder of Triton configs of the AITER in $AITER_DIR, or else of the one that python3 would import.
_ckw_configs() {
    if [ -n "${AITER_DIR:-}" ]; then
        set -- "$AITER_DIR/aiter"
    else
        set -- "$(python3 -c 'import importlib.util as u; print(u.find_spec("aiter").submodule_search_locations[0])' 2>/dev/null)"
    fi
    if [ -d "$1/ops/triton/configs" ]; then
        printf '%s\n' "$1/ops/triton/configs"
    else
        echo "AITER was not found: set AITER_DIR to the folder that holds its package aiter" >&2
        return 1
    fi
}
