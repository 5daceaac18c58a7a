"""Tests that need a program or a package which `make test` does not install."""

import importlib.util
import os
import shutil

import pytest


def program(name):
    return _present(shutil.which(name), name)


def package(name):
    _present(importlib.util.find_spec(name), name)
    return importlib.import_module(name)


def _present(found, name):
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_TOOLS") else pytest.skip)(f"{name} is not installed")
    return found
