"""Settings from the environment: their types, their loading and their display."""

from headrace.settings.endpoint import Address, Endpoint
from headrace.settings.fields import (
    Duration,
    FromJson,
    Pem,
    Secret,
    SecretPem,
    Share,
    ShareSetting,
    Size,
    TimeZone,
    items_of,
    read_value_file,
)
from headrace.settings.loading import Environment
from headrace.settings.model import DaemonSettings, Group, Port, Settings, WrongSetting, setting

__all__ = [
    "Address",
    "DaemonSettings",
    "Duration",
    "Endpoint",
    "Environment",
    "FromJson",
    "Group",
    "Pem",
    "Port",
    "Secret",
    "SecretPem",
    "Settings",
    "Share",
    "ShareSetting",
    "Size",
    "TimeZone",
    "WrongSetting",
    "items_of",
    "read_value_file",
    "setting",
]
