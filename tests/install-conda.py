"""Installs the conda-forge packages that a file lists into a folder: install-conda.py LIST FOLDER."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(specs: list[str], folder: str) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(Path(sys.argv[1]).read_text().split(), sys.argv[2]))
