import re
import shlex

import pytest

from condor_memwatch.cli import arguments

COMMANDS = re.findall(r"(?m)^    ([\w-]+)", arguments.parser().format_help())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_commands_help_has_examples_that_parse(command, capsys):
    with pytest.raises(SystemExit):
        arguments.parser().parse_args([command, "--help"])
    examples = capsys.readouterr().out.split("examples:\n")[1].splitlines()
    typed = [shlex.split(example, comments=True)[1:] for example in examples]
    assert {arguments.parser().parse_args(words).command for words in typed} == {command}
    assert max(map(len, examples)) <= 100
