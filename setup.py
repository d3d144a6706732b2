"""Packaging for Gimlet."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "runners/__init__.py").read_text())[0]
PACKAGES = ("agents", "networks", "replay", "runners", "gin_configs")

EXTRAS = {
    "video": ["imageio>=2.39,<3", "imageio-ffmpeg>=0.8,<1", "pygame-ce>=2.5,<3"],
    "ray": ["ray>=2.61,<2.62", "rich>=15,<16"],
    "test": ["pytest>=9,<10", "pytest-xdist>=3.9,<4"],
    "lint": ["mypy>=2.5,<3", "ruff>=0.17,<0.18", "types-psutil", "types-tqdm"],
}

setup(
    name="gimlet-rl",
    version=VERSION,
    description="A gin-configured, Dopamine-style reinforcement-learning runner on TensorFlow 2",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=[*PACKAGES, *(f"{name}.*" for name in PACKAGES)]),
    package_data={"gin_configs": ["*.gin", "*/*.gin"], "runners.reporting": ["*.html"]},
    install_requires=[
        "absl-py>=2.5,<3",
        "ale-py>=0.12,<0.13",
        "annotated-types>=0.7,<1",
        # The config loader reads gin's registry, and the fast call path TensorFlow's eager
        # runtime. Neither is public, so these two ranges widen only after a test.
        "gin-config>=0.5,<0.6",
        "tensorflow>=2.22,<2.23",
        "gymnasium>=1.4,<1.5",
        "jinja2>=3.1,<4",
        "keras>=3.16,<3.17",
        "matplotlib>=3.11,<4",
        "numpy>=2.4,<3",
        "opencv-python-headless>=5.1,<6",
        "psutil>=7.2,<8",
        "scipy>=1.17,<2",
        "tensorboard>=2.22,<2.23",
        "tqdm>=4.70,<5",
        "zstandard>=0.26,<1",
    ],
    extras_require={**EXTRAS, "all": [name for names in EXTRAS.values() for name in names]},
    entry_points={"console_scripts": ["gimlet = runners.cli:main"]},
)
