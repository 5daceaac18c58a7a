"""Find and read format files."""

from functools import cache
from pathlib import Path

from gateway.errors import SetupError
from gateway.formats.spec import Format
from gateway.yamlfile import YamlFile, validate

_BUILTIN = Path(__file__).parent / "builtin"


def builtin_names() -> list[str]:
    return sorted(file.stem for file in _BUILTIN.glob("*.yaml"))


def builtin_formats() -> list[Format]:
    return [_builtin(name) for name in builtin_names()]


def load_format(name: str) -> Format:
    """A built-in format by its name, or a format file by its path."""
    if name in builtin_names():
        return _builtin(name)
    if not Path(name).is_file():
        raise SetupError(f"The format {name} is neither a file nor one of: {', '.join(builtin_names())}.")
    return _read(Path(name))


@cache
def _builtin(name: str) -> Format:
    return _read(_BUILTIN / f"{name}.yaml")


def _read(path: Path) -> Format:
    file = YamlFile(path)
    inherited = {}
    if (base := file.data.get("extends")) is not None:
        if base not in builtin_names():
            raise SetupError(f"{file.place(['extends'])}: extends must be one of: {', '.join(builtin_names())}.")
        inherited = _builtin(base).model_dump(exclude_unset=True, exclude={"detect", "name", "version"})
    spec = validate(Format, inherited | file.data, file, {})
    if mistakes := [f"{file.place([key])}: {key}: {cause}." for key, cause in spec.mistakes()]:
        raise SetupError("\n".join(mistakes))
    return spec
