"""Declaration of a setting, from which its flag, YAML key and keyword are derived."""

from dataclasses import field, fields
from typing import Any, TypeVar

SettingsT = TypeVar("SettingsT")


def define_option(default: Any, help: str, **bounds: float) -> Any:
    """Return a dataclass field with help text and numeric bounds (`ge`, `gt`, `le`, `lt`)."""
    return field(default=default, metadata={"help": help, **bounds})


def extract_settings[SettingsT](settings: Any, settings_class: type[SettingsT]) -> SettingsT:
    """Return the fields of `settings` that `settings_class` declares, as its instance."""
    names = (setting.name for setting in fields(settings_class))  # type: ignore[arg-type]
    return settings_class(
        **{name: getattr(settings, name) for name in names if hasattr(settings, name)}
    )


def format_flag(setting_name: str) -> str:
    return f"--{setting_name.replace('_', '-')}"
