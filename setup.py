"""Build ocvqa from settings.ini, the only place that holds its metadata."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

# Folders that ship inside the package although they live beside it.
SHIPPED = {"ocvqa.shipped": "data", "ocvqa.reports": "nbs/reports"}


def lines(key: str) -> list[str]:
    return settings[key].strip().splitlines()


setup(
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=settings["keywords"],
    author=settings["author"],
    license=settings["license"],
    python_requires=f">={settings['min_python']}",
    packages=[*find_packages(include=["ocvqa", "ocvqa.*"]), *SHIPPED],
    package_dir={"ocvqa": "ocvqa", **SHIPPED},
    package_data={name: ["**/*"] for name in SHIPPED},
    include_package_data=False,
    install_requires=lines("requirements"),
    extras_require={extra: lines(f"{extra}_requirements") for extra in ("render", "dev")},
    entry_points={"console_scripts": lines("console_scripts")},
)
