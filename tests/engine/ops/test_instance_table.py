import sys

from engine.ops.ck.instance_table import run_table


def test_reading_a_table_forgets_its_trees_modules_and_no_other(tmp_path, monkeypatch):
    """To put `sys.modules` back whole would break an import that another thread has begun."""
    (folder := tmp_path / "csrc/gemm").mkdir(parents=True)
    (folder / "its_helper.py").write_text("SIZE = 7")
    (tmp_path / "unrelated_module.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    code = f"import sys; sys.path.append({str(folder)!r}); import chip_info, unrelated_module; from its_helper import *"
    (folder / "table.py").write_text(code)
    assert run_table(folder / "table.py")["SIZE"] == 7
    assert sys.modules.pop("unrelated_module") and not {"its_helper", "chip_info"} & sys.modules.keys()
