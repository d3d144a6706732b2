"""Packaging for Gimlet."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "runners/__init__.py").read_text())[0]
PACKAGES = ("agents", "networks", "replay", "runners", "gin_configs")

# Each lower bound is a version that `make test-versions` runs. An upper bound is on a library whose
# private parts Gimlet cannot do without.
NOTEBOOKS = ["ipykernel>=6.29", "nbclient>=0.10"]
EXTRAS = {
    "video": ["imageio>=2.34", "imageio-ffmpeg>=0.5", "pygame-ce>=2.5"],
    "minatar": ["minatar>=1.0.15"],
    "mujoco": ["gymnasium[mujoco]"],
    "offline": ["minari[hdf5]>=0.6"],
    "onnx": ["onnxruntime>=1.20", "tf2onnx>=1.17"],
    "ray": ["optuna>=4.0", "ray>=2.52,<2.62"],
    "tune": ["optuna>=4.0"],
    "wandb": ["wandb>=0.20"],
    "mlflow": ["alembic>=1.13", "mlflow-skinny>=3.2", "sqlalchemy>=2.0"],
    "docs": ["mkdocs>=1.6,<2"],
    "test": ["hypothesis>=6.100", "pandas>=2.2.2", "pytest>=8.2", "pytest-xdist>=3.6", *NOTEBOOKS],
}
LINT = ["import-linter>=2.18", "mypy>=2.5", "ruff>=0.17", "types-psutil", "types-tqdm", "uv>=0.8"]

setup(
    name="gimlet-rl",
    version=VERSION,
    description="A gin-configured, Dopamine-style reinforcement-learning runner on TensorFlow 2",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    classifiers=[f"Programming Language :: Python :: 3.{minor}" for minor in (11, 12, 13)],
    packages=find_packages(include=[*PACKAGES, *(f"{name}.*" for name in PACKAGES)]),
    package_data={"": ["*.gin", "*/*.gin", "*.html", "*.pyi"]},
    install_requires=[
        "absl-py>=1.4",
        "ale-py>=0.11",
        "annotated-types>=0.6",
        "cloudpickle>=3.1",
        "ftfy>=6.1",
        "gin-config>=0.5,<0.6",
        "gymnasium>=1.1",
        "jinja2>=3.1",
        "keras>=3.10",
        "lazy-loader>=0.4",
        "matplotlib>=3.9",
        "numpy>=2.0",
        "opencv-python-headless>=4.10.0.84",
        "platformdirs>=4.0",
        "psutil>=5.9.5",
        "rich>=13.7",
        "scipy>=1.13",
        "tensorboard>=2.20",
        "tensorflow>=2.20",
        "threadpoolctl>=3.5",
        "tqdm>=4.66",
        "zstandard>=0.22",
    ],
    extras_require={
        **EXTRAS,
        "lint": LINT,
        "gpu": ["tensorflow[and-cuda]>=2.20; sys_platform == 'linux'"],
        "all": sum(EXTRAS.values(), LINT),
    },
    entry_points={"console_scripts": ["gimlet = runners.cli:main"]},
)
