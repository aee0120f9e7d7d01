"""What the C and Lua generators share: templates, literals, sums, and making users' text harmless."""

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from string import Template

import numpy as np

from hilkit.policy.network import BIAS, Activation
from hilkit.policy.nodes import Node

TEMPLATES = Path(__file__).parent / "templates"
WIDTH = 110


def fill(template: str, **values: object) -> str:
    return Template((TEMPLATES / template).read_text(encoding="utf-8")).substitute(values)


def harmless(text: str) -> str:
    """Text that can stand in a comment, a string or a file name, in any language, and end none of them."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).lstrip(".-")[:64] or "policy"


def identifier(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", harmless(text).lower()).strip("_")[:40].rstrip("_")
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def number(value: float) -> str:
    """The shortest literal that reads back as the same float32."""
    return str(np.float32(value))


def expression(node: Node, names: Mapping[int, str], literal: Callable[[float], str]) -> str:
    """A node as infix arithmetic. Lines may break at its plain spaces; `wrap` restores the others."""
    terms = []
    for source, weight in node.links:
        factors = [literal(abs(weight))] if abs(weight) != 1 or source == BIAS else []
        factors += [names[source]] if source != BIAS else []
        terms.append(("-" if weight < 0 else "+") + "\0" + "\0*\0".join(factors))
    total = re.sub(r"^\+\0|(?<=^-)\0", "", " ".join(terms)) or literal(0.0)
    return activated(node.activation, total)


def activated(activation: Activation, argument: str) -> str:
    return argument if activation == Activation.LINEAR else f"{activation.name.lower()}_of({argument})"


def functions_for(nodes: Iterable[Node], definitions: Mapping[Activation, str]) -> str:
    """The definitions of the activations that these nodes use, each followed by an empty line."""
    used = {node.activation for node in nodes}
    if Activation.SIGMOID in used:
        used.add(Activation.TANH)
    return "".join(f"{text}\n" for activation, text in definitions.items() if activation in used)


def wrap(statement: str, indent: int, hanging: int = 4) -> str:
    first, later = " " * indent, " " * (indent + hanging)
    wrapper = textwrap.TextWrapper(WIDTH, first, later, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(statement).replace("\0", " ")


def braced(items: Iterable[str], indent: int) -> str:
    """One row of a table."""
    return wrap(f"{{{', '.join(items)}}},", indent, hanging=1)
