"""python conda_install.py PACKAGE PREFIX: install one package of conda-forge.

The tests get their servers this way, and the image its Python.
"""

import asyncio
import os
import sys

NO_SUCH_BUILD = 3


async def install_and_exit(package, prefix):
    import rattler
    from rattler.exceptions import SolverError

    try:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
    except SolverError:
        os._exit(NO_SUCH_BUILD)
    await rattler.install(records, prefix, show_progress=False)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(install_and_exit(*sys.argv[1:]))
