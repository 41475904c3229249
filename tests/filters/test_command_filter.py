import gzip
from pathlib import Path

import pytest
from pydantic import ValidationError, validate_call

from rainshed.errors import ActionError, PassingError
from rainshed.filters.external import command


def test_from_stdin_to_stdout(as_input, outputs_of):
    content = bytes(range(256)) * 2**13
    product = as_input(content, "a.{stem}.bin")
    (output,) = outputs_of(command, product, run=["gzip", "-1"], name="{name}.gz")
    assert (output.name, gzip.decompress(output.content)) == ("a.{stem}.bin.gz", content)


def test_from_file_to_file(as_input, outputs_of):
    run = ["dd", "if={input}", "of={output}", "conv=ucase"]
    (output,) = outputs_of(command, as_input(b"rain", "a.txt"), run=run, name="{stem}.up")
    assert (output.name, output.content) == ("a.up", b"RAIN")


def test_a_program_that_works_in_place_leaves_the_raw_copy_alone(as_input, outputs_of):
    product = as_input(b"rain")
    run = ["sh", "-c", 'echo snow > "$0"; cat "$0"', "{input}"]
    assert outputs_of(command, product, run=run)[0].content == b"snow\n"
    assert product.read() == b"rain"


def test_the_program_sees_no_name_and_no_shell_and_leaves_no_file(as_input, outputs_of):
    run = ["sh", "-c", 'printf "%s\\n" "$@" > "$0"', "{output}", "{output}", "{name}", "$HOME"]
    (output,) = outputs_of(command, as_input(b"x", "odd name.odd"), run=run, name="{stem}.nc")
    path, *words = output.content.decode().splitlines()
    assert (Path(path).name, words) == ("output.nc", ["{name}", "$HOME"])
    assert not Path(path).parent.exists()


@pytest.mark.parametrize(
    ("run", "error", "cause"),
    [
        (["true"], ActionError, "nothing to stdout"),
        (["echo", "{output}"], ActionError, "nothing to {output}"),
        (["sh", "-c", "echo half; echo no ink >&2; exit 3"], ActionError, "status 3: no ink"),
        (["no-such-program"], PassingError, "cannot be started"),
    ],
)
def test_failures(as_input, outputs_of, run, error, cause):
    with pytest.raises(error, match=cause):
        outputs_of(command, as_input(b"x"), run=run)


def test_the_time_limit(as_input, outputs_of):
    with pytest.raises(ActionError, match="did not end within"):
        outputs_of(command, as_input(b"x"), run=["sleep", "30"], seconds=0.1)


@pytest.mark.parametrize("options", [{"run": []}, {"name": "{stme}"}, {"seconds": 0}])
def test_bad_options_fail_validation(as_input, options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        validate_call(command)(as_input(b"x"), **{"run": ["cat"]} | options)
