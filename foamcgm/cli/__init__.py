"""The command line: options in, one call of Study, its result out."""

from foamcgm.cli import (
    campaign_commands,
    case_commands,
    generator_commands,
    model_commands,
    search_commands,
    view_commands,
)
from foamcgm.cli.command import main

__all__ = [
    "campaign_commands",
    "case_commands",
    "generator_commands",
    "main",
    "model_commands",
    "search_commands",
    "view_commands",
]
