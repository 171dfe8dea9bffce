"""What pyproject.toml cannot say: building the package compiles the kernel."""

import shutil
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).parent))


class BuildKernel(build_ext):
    def run(self) -> None:
        from toolchain.checkout import built
        from torquewatch.monitor.build.library import INSTALLED, SOURCE_DIGEST

        platform = self.get_finalized_command("bdist_wheel").plat_name
        library = built(platform, SOURCE_DIGEST)
        if not self.editable_mode:
            folder = Path(self.build_lib, "torquewatch", "monitor", "build")
            for old in folder.glob("*.so"):
                old.unlink()
            shutil.copyfile(library, folder / INSTALLED.name)


class WithKernel(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    distclass=WithKernel,
    cmdclass={"build_ext": BuildKernel},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
