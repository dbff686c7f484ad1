"""csrc/kernels/tile_epilogue.hpp against stand-ins for each parameter list that CK's epilogue has had."""

import pytest

from engine.compiler.toolchain import BuildError, stock_toolchain
from engine.core.paths import CSRC

SHARED = "int WaveGroups = 1, bool Fixed = false, int Width = 1"
OLDEST = f"memory_operation_enum Operation, {SHARED}, bool Permute = false, int Blocked = 1"
STAND_IN = """
#include <type_traits>
namespace ck_tile {
using index_t = int;
enum struct memory_operation_enum { set, atomic_add };
template <class, class, class, class, class, class, class, class, int, int, int, int, int, int, int, bool, TAIL>
struct CShuffleEpilogueProblem;
template <class Problem> struct CShuffleEpilogue;
}
"""
SIXTEEN = "char, short, int, long, float, double, bool, void, 11, 12, 13, 14, 15, 16, 17, true"


def compile_against(folder, tail, source):
    header = folder / "ck_tile/ops/epilogue.hpp"
    header.parent.mkdir(parents=True)
    header.write_text(STAND_IN.replace("TAIL", tail))
    (folder / "main.cpp").write_text(f'#include "tile_epilogue.hpp"\nusing namespace tile_epilogue;\n{source}')
    stock_toolchain().run("-std=c++20", "-fsyntax-only", f"-I{folder}", f"-I{CSRC / 'kernels'}", folder / "main.cpp")


@pytest.mark.parametrize(
    ("form", "tail", "expected"),
    [
        ("A", OLDEST, "memory_operation_enum::atomic_add, 3, true, 4, false, 2"),
        ("A", f"{OLDEST}, bool Double = false", "memory_operation_enum::atomic_add, 3, true, 4, false, 2, false"),
        ("B", f"{SHARED}, bool Permute = false, int Blocked = 1, bool Double = false", "3, true, 4, false, 2, false"),
        ("C", f"{SHARED}, int Blocked = 1, bool Double = false", "3, true, 4, 2, false"),
    ],
)
def test_each_argument_reaches_its_parameter(tmp_path, form, tail, expected):
    source = f"""
        static_assert(form == '{form}' && follows_k_batch == {int(form != "A")});
        static_assert(std::is_same_v<Problem<{SIXTEEN}, 3, true, 4, 2, true>::type,
                                     CShuffleEpilogueProblem<{SIXTEEN}, {expected}>>);
    """
    compile_against(tmp_path, tail, source)


def test_an_unknown_form_is_named_as_such(tmp_path):
    with pytest.raises(BuildError, match="unknown form"):
        compile_against(tmp_path, f"int Extra, memory_operation_enum Operation, {SHARED}", "")
