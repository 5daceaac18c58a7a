"""Load a model for the commands that need no backend."""

from argparse import Namespace

from gateway.config import load_settings
from gateway.errors import SetupError
from gateway.pipeline.model import Model
from gateway.settings import Limits, ModelSettings


def load_model(arguments: Namespace, name: str | None = None) -> tuple[Model, ModelSettings, Limits]:
    """Of several models in the settings, the one called `name`, or else the first."""
    shared = load_settings(arguments.config, vars(arguments))
    models = shared.each_model()
    settings = next((model for model in models if name in (model.model, *model.aliases)), models[0])
    if not settings.model:
        raise SetupError("Give --model the folder or hub name of the checkpoint.")
    return Model(settings.model, settings, shared.limits.cache_bytes), settings, shared.limits
