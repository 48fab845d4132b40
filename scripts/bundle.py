"""Builds the JupyterLab extension into labextension/prebuilt, which is committed. Needs Node and `jupyter_builder`."""

import hashlib
import shutil
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "labextension"
STAMP = "sources.sha256"


def sources_hash() -> str:
    """Two builds of the same sources differ, so a stale bundle is told by this instead."""
    patterns = ("package*.json", "tsconfig.json", "src/*", "style/*", "schema/*")
    digest = hashlib.sha256()
    for path in sorted(path for pattern in patterns for path in FOLDER.glob(pattern)):
        digest.update(f"{path.relative_to(FOLDER)}\0".encode() + path.read_bytes())
    return digest.hexdigest()


if __name__ == "__main__":
    for stale in ("lib", "prebuilt"):
        shutil.rmtree(FOLDER / stale, ignore_errors=True)
    if not (FOLDER / "node_modules").exists():
        subprocess.run(["npm", "ci"], cwd=FOLDER, check=True)
    subprocess.run(["npm", "run", "build"], cwd=FOLDER, check=True)
    (FOLDER / "prebuilt" / STAMP).write_text(sources_hash() + "\n")
