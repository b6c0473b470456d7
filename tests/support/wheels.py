import zipfile


def write_wheel(folder, version, source):
    """Write the package `shout`, whose one module has this source."""
    folder.mkdir(exist_ok=True)
    info = f"shout-{version}.dist-info"
    with zipfile.ZipFile(wheel := folder / f"shout-{version}-py3-none-any.whl", "w") as zipped:
        zipped.writestr("shout.py", source)
        zipped.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: shout\nVersion: {version}\n"
        )
        zipped.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        zipped.writestr(f"{info}/entry_points.txt", "[console_scripts]\nshout = shout:main\n")
        zipped.writestr(f"{info}/RECORD", "")
    return wheel
