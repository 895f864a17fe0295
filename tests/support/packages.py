"""Minimal wheels, and local package indexes that serve them."""

import hashlib
import zipfile


def write_wheel(directory, name, version, source):
    """Write the wheel of a package that is one module with this `source`, and return its path."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{name}-{version}-py3-none-any.whl"
    metadata = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": source,
        f"{metadata}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{metadata}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{metadata}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{metadata}/RECORD"])
    with zipfile.ZipFile(path, "w") as archive:
        for file, content in files.items():
            archive.writestr(zipfile.ZipInfo(file), content)
    return path


def write_index(directory, name, sources_by_version):
    """Write a simple index with one package, and return its URL."""
    links = []
    for version, source in sources_by_version.items():
        wheel = write_wheel(directory / name, name, version, source)
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        links.append(f'<a href="{wheel.name}#sha256={digest}">{wheel.name}</a>')
    (directory / name / "index.html").write_text("\n".join(links))
    return directory.as_uri()
