import subprocess
import sys
import zipfile

from rig import REGEX_HANG, ROOT, load


def test_the_wheel_alone_shows_a_card(sandbox, start_kernel):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", sandbox.folder], cwd=ROOT, check=True
    )
    [wheel] = sandbox.folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(sandbox.folder / "site")
    sandbox.env["PYTHONPATH"] = str(sandbox.folder / "site")
    kernel = start_kernel()
    assert "/site/" in kernel.run(load() + "\nimport jupyter_hangwatch; print(jupyter_hangwatch.__file__)").text()
    cell = kernel.start(REGEX_HANG)
    cell.click("Interrupt")
    assert cell.finish().error == "KeyboardInterrupt"
