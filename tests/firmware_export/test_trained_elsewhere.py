"""The example in docs/own-policies.md gives a network that really hovers, all the way into C."""

import re


def test_a_network_trained_on_the_environment_is_evaluated_flown_and_exported(hilkit, need, root):
    need("cc")
    page = (root / "docs" / "own-policies.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    commands = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    evaluation, flight, export = (hilkit(*line.split()[1:], "--json").json for line in commands)
    assert evaluation["crashes"] == 0
    assert evaluation["mean_return"] > -5000  # the baseline's is several times worse
    assert (flight["steps"], flight["crashed"], flight["swaps"]) == (300, False, [])
    assert export["manifest"]["size"]["nodes"] == 10
    assert export["manifest"]["verification"]["largest_difference"] < 1e-5
