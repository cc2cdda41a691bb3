"""The shipped recipes: LightningCLI configs that `--config` finds by name."""

from pathlib import Path

from tsrlab.errors import InputError

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def find_config(name: str) -> Path:
    if name in RECIPES:
        return RECIPES[name]
    if not Path(name).is_file():
        raise InputError(f"--config {name}: no such recipe or file. The recipes are: {', '.join(RECIPES)}.")
    return Path(name)
