"""What is remembered, the forecast, pausing, other machines, and the sweep as a command."""

import os
import shlex
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMenu

from engine.compiler import kit
from engine.core import events
from engine.core.commands import EstimateCost, FindGpu, Pause, Resume, Sweep
from engine.core.location import Location
from engine.core.paths import cache_dir
from engine.scheduler.engine import Engine
from tests.support.ssh_server import serving
from tests.support.window_driver import COMPILING_MS, CONTROL, GPU, MI355X, problem
from workbench.cli.arguments import parse
from workbench.ui.setup.selectors import ELSEWHERE
from workbench.ui.support import theme

Key = Qt.Key


def forecast(ui, **figures):
    asked = len(ui.engine.got(EstimateCost))
    ui.window.refresh()
    ui.until(lambda: len(ui.engine.got(EstimateCost)) > asked)
    ui.emit(events.Forecast(number=ui.engine.got(EstimateCost)[-1].number, **figures))


def test_the_layout_the_choices_and_recent_files_outlast_the_window(ui, launch, tmp_path):
    window, selectors, path = ui.window, ui.window.selectors, tmp_path / "a & b.csv"
    path.write_text("M,N,K\n3,64,128\n")
    window.open([path])
    ui.until(lambda: ui.shapes() == ["3×64×128 int8"])
    ui.select(selectors.dtype_box, "fp8")
    ui.select(selectors.gpu_box, str(MI355X))
    ui.select(selectors.search_box, "Every candidate")
    for tick in (selectors.split_k, selectors.bias):
        ui.click(tick)
    ui.key(Key.Key_D, CONTROL)
    window.panes.setSizes([300, 400])
    heights, before = window.panes.sizes(), selectors.options()
    window.close()

    ui = launch()
    ui.find_gpu(None)
    assert ui.window.selectors.options() == replace(before, bias=True)  # skipping a check is never a habit
    assert (ui.window.selectors.dtype, theme.colors(), ui.window.panes.sizes()) == ("fp8", theme.DARK, heights)
    ui.window.menus.recent.aboutToShow.emit()
    (recent,) = ui.window.menus.recent.actions()
    assert "a && b.csv" in recent.text()
    recent.trigger()
    ui.until(lambda: ui.shapes() == ["3×64×128 fp8"])
    assert launch(dtype="int8", top=2).window.selectors.options().top == 2


def test_the_last_op_comes_back_unless_one_is_asked_for(ui, launch):
    ui.select(ui.window.selectors.op_box, "a8w8-batched")
    ui.window.close()
    assert [launch(recall_op=recall).window.selectors.op.name for recall in (True, False)] == ["a8w8-batched", "a8w8"]


def test_damaged_settings_are_ignored(launch, tmp_path):
    (tmp_path / "data/ck-workbench").mkdir(parents=True)
    damage = "[General]\nOp=gone\nSearch=-1\nGPU=a, b\nrows=@ByteArray(xyz)\nsites=x\nremote=x\ndtype=int3\n\0[["
    (tmp_path / "data/ck-workbench/window.ini").write_text(damage)
    ui = launch(recall_op=True)
    ui.find_gpu(None)
    assert ui.window.sweep_button.isEnabled() and ui.shapes()[0] == "1×1280×8192 int8"


def test_the_forecast_is_for_the_sweep_as_it_stands(ui):
    cost_preview = ui.window.status.cost_preview
    forecast(ui, builds=16, built_before=4, candidates=38, seconds=130)
    assert cost_preview.text().strip() == "Next sweep: 12 of 16 kernels to build, 38 candidates to run, about 2 min"
    stale = ui.engine.got(EstimateCost)[-1]
    assert (list(stale.problems), stale.options) == (ui.window.shapes.model.problems, ui.window.selectors.options())
    ui.click(ui.window.selectors.split_k)
    ui.emit(events.Forecast(1, 0, 1, 1.0, number=stale.number))
    assert not cost_preview.text()
    ui.until(lambda: ui.engine.got(EstimateCost)[-1].options.split_k)


def test_instances_are_filtered_by_ticks_or_by_text(ui, tree):
    instances = tuple(ui.window.selectors.op.instances(tree, GPU.target))
    forecast(ui, instances=instances)
    ui.click(ui.window.selectors.filter_button)
    dialog = ui.window.dialogs["instance_filter"]
    tile_m, *_, pipelines = dialog.ticks.values()
    for tick in (tile_m["128"], tile_m["224"], tile_m["256"], pipelines["v1"]):
        ui.click(tick)
    kept = {each for each in instances if each.params["MPerBLOCK"] <= 64 and each.params["PIPELINE_VERSION"] > 1}
    assert (dialog.text.text(), dialog.banner.text()) == ("m=16,32,64 v2,v3,v4,v5", f"{len(kept)} of 83 instances")
    dialog.text.setText("m>256")
    assert "no instance" in dialog.banner.text() and not dialog.main_button.isEnabled()
    dialog.text.setText("M <= 16 v3")
    assert [value for value, tick in (tile_m | pipelines).items() if tick.isChecked()] == ["16", "v3"]
    ui.click(dialog.main_button)
    ui.click(ui.window.sweep_button)
    assert ui.engine.got(Sweep)[0].options.only == "m<=16 v3"


def test_a_sweep_is_paused_and_resumed(ui):
    window = ui.window
    assert not window.sweeps.pause_button.isEnabled()
    ui.key(Key.Key_F5)
    ui.emit(events.Progress(6, 8, 40, 64, 35))
    ui.key(Key.Key_F6)
    ui.emit(events.Paused(True), events.Progress(6, 8, 41, 64, 35))
    assert window.status.message.text() == "Paused · built 6/8 · verified 41/64"
    ui.click(window.sweeps.pause_button)
    assert ui.engine.got(Pause | Resume) == [Pause(), Resume()]
    ui.emit(events.Finished(stopped=True))
    assert window.menus.pause.text() == "&Pause"


def test_the_copied_command_asks_for_the_same_sweep(ui, tmp_path):
    window = ui.window
    window.menus.clear_shapes.trigger()
    ui.paste("M,N,K,dtype,calls\n1,256,512,fp8,7\n2,256,512,int8,\n")
    ui.select(window.selectors.gpu_box, str(MI355X))
    window.selectors.use_filter("m<=64 v3")
    for tick in (window.selectors.split_k, window.selectors.bias):
        ui.click(tick)
    window.menus.copy_command.trigger()
    ui.until(lambda: "clipboard" in window.banner.text())
    # A real shell reads it, with a stand-in for the program that shows what it was given.
    script = f'ck-workbench() {{ printf "%q " "$@"; echo; cat; }}\n{QApplication.clipboard().text()}'
    words, *shapes = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.splitlines()
    flags = "--op a8w8 --gpu MI355X --device emulator --top 4 -k --no-bias -i /dev/stdin"
    assert parse(shlex.split(words)) == parse(["sweep", *flags.split(), "--only", "m<=64 v3"])
    assert shapes == ["M,N,K,q_dtype_w,calls", "1,256,512,torch.float8_e4m3fn,7", "2,256,512,torch.int8,"]

    window.shapes.replace([problem(m) for m in range(1, 301)])
    window.banner.clear()
    window.menus.copy_command.trigger()
    ui.until(lambda: "clipboard" in window.banner.text())
    assert len(parse(shlex.split(QApplication.clipboard().text())[1:]).shapes.read_text().splitlines()) == 301


def test_another_machine_is_asked_for_its_gpu_and_remembered(ui, launch):
    selectors, there = ui.window.selectors, Location(host="me@rack", container="rocm")
    ui.pick(selectors.device_box, ELSEWHERE)
    dialog = ui.window.dialogs["location"]
    for name, text in (("host", "me@rack"), ("container", "rocm"), ("gpus", "2, 3")):
        ui.qtbot.keyClicks(dialog.fields[name], text)
    ui.click(dialog.main_button)
    assert ui.engine.got(FindGpu)[-1].options.location == there
    ui.emit(events.GpuFound(None), events.GpuFound(None, location=there, error="no route"))
    assert (
        ui.window.banner.text().startswith(f"Cannot run on {there}: no route")
        and not ui.window.sweep_button.isEnabled()
    )
    ui.emit(events.GpuFound(GPU.target, (GPU.target,) * 2, there))
    assert selectors.device_box.currentText() == f"2 GPUs on {there}" and str(there) in ui.window.status.device.text()
    ui.click(ui.window.sweep_button)
    options = ui.engine.got(Sweep)[0].options
    assert (options.location, options.gpus, options.device) == (there, (2, 3), "gpu")
    ui.window.close()

    ui = launch()
    assert ui.engine.got(FindGpu)[0].options.location == there
    ui.pick(ui.window.selectors.device_box, "This machine")
    assert ui.engine.got(FindGpu)[-1].options.location == Location()
    assert ui.window.selectors.device_box.findText(f"On {there}") > 0


@pytest.mark.slow
def test_a_real_server_is_reached_from_the_window(launch, tmp_path, monkeypatch):
    (tools := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    with serving(tools, {"PATH": os.environ["PATH"], "TMPDIR": tmp_path, "CK_WORKBENCH_CACHE": cache_dir()}):
        ui = launch(Engine)
        window, dialog = ui.window, ui.window.dialogs["location"]
        for host, says in (
            ("two words", dialog.banner),
            ("stranger", window.banner),
            ("server", window.status.cost_preview),
        ):
            window.menus.location.trigger()
            dialog.fields["host"].setText(host)
            dialog.fields["python"].setText(sys.executable)
            ui.click(dialog.main_button)
            words = "Next sweep" if host == "server" else host
            ui.until(lambda says=says, words=words: words in says.text(), COMPILING_MS)
        assert "on server" in window.status.device.text() and window.sweep_button.isEnabled()
        assert not window.banner.isVisible()
        window.close()


def test_off_linux_the_window_points_to_another_machine(launch, monkeypatch):
    monkeypatch.setattr("workbench.ui.setup.location_form.sys", type("sys", (), {"platform": "darwin"}))
    ui = launch()
    assert not ui.engine.got(FindGpu) and ELSEWHERE in ui.window.sweep_button.toolTip()
    assert not ui.window.sweep_button.isEnabled()


def test_the_window_imports_nothing_that_windows_lacks():
    unix = {"fcntl", "resource", "pwd", "grp", "termios", "pty"}
    probe = f"""
import builtins, pkgutil, importlib, workbench
real = builtins.__import__
def guarded(name, scope=None, *rest, **named):
    assert name not in {unix} or not scope["__name__"].startswith(("engine", "workbench")), (name, scope["__name__"])
    return real(name, scope, *rest, **named)
builtins.__import__ = guarded
import engine.scheduler.engine, workbench.cli.commands.window
for module in pkgutil.walk_packages([workbench.__path__[0] + "/ui"], "workbench.ui."):
    importlib.import_module(module.name)
"""
    subprocess.run([sys.executable, "-c", probe], check=True)


def test_closing_does_not_wait_for_the_kit(ui, tmp_path, monkeypatch):
    pip = tmp_path / "slow/pip.py"
    pip.parent.mkdir()
    pip.write_text(f"import os, time\nopen({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))\ntime.sleep(100)\n")
    monkeypatch.setenv("PYTHONPATH", str(pip.parent))
    monkeypatch.setenv("CK_WORKBENCH_CACHE", str(tmp_path / "cache"))
    ui.click(ui.open_dialog("check", table=tmp_path / "tuned.csv").main_button, settle=False)
    ui.qtbot.waitUntil(lambda: bool((tmp_path / "pid").exists() and (tmp_path / "pid").read_text()), timeout=60_000)
    began = time.monotonic()
    ui.window.close()
    assert time.monotonic() - began < 20 and not kit.AITER.path.exists()
    assert not Path("/proc", (tmp_path / "pid").read_text()).exists()


def test_no_key_has_two_uses_and_help_lists_them(ui):
    menus = ui.window.menuBar().findChildren(QMenu)
    keys = [key.toString() for menu in menus for each in menu.actions() for key in each.shortcuts() if key.toString()]
    assert len(keys) == len(set(keys))
    ui.key(Key.Key_F1)
    assert ["Ctrl+L", "Edit", "Lock"] in ui.page(ui.window.dialogs["help"], "Shortcuts")
