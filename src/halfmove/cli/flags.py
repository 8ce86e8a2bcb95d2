"""Translation of the Python parameters that a message names into the flags of the running command."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_PARAMETER = re.compile(r"`(\w+)(?:=([^`]+))?`")


def find_command_flags(root_command: Any, arguments: Sequence[str]) -> dict[str, str]:
    """Return the flag of each option, by parameter name, of the subcommand of `root_command` that `arguments` run."""
    command = root_command
    for argument in arguments:
        command = getattr(command, "commands", {}).get(argument, command)
    options = (parameter for parameter in command.params if parameter.param_type_name == "option")
    return {option.name: option.opts[0] for option in options}


def replace_parameters(message: str, flags: Mapping[str, str]) -> str:
    """Return `message` with each backquoted `name` or `name=value` written as on a command line.

    Only the names in `flags` are replaced, so "`date_order='dmy'`" becomes "--date-order dmy".
    """

    def format_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flags:
            return match[0]
        return flags[name] if value in (None, "True") else f"{flags[name]} {value.strip('\'"')}"

    return _PARAMETER.sub(format_flag, message)
