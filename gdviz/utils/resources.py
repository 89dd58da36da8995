"""Lookup of resources/, which is inside the package in a wheel and beside it in a checkout."""

from pathlib import Path


def get_resource_path(name: str) -> Path:
    """Return the path of a resource.

    Parameters
    ----------
    name
        Path relative to the resources directory, such as "themes/light.json".
    """
    package_directory = Path(__file__).parents[1]
    packaged_directory = package_directory / "resources"
    directory = packaged_directory if packaged_directory.is_dir() else package_directory.parent / "resources"
    return directory / name
