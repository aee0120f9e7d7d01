"""Population files: genomes as JSON, best first, with a format version."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hilkit.errors import InputError
from hilkit.evolve.eant.genome import Genome, parse_genome
from hilkit.files import read_bytes, write_file
from hilkit.policy.network import Activation

FORMAT = "hilkit-population"
FORMAT_VERSION = 1
MAX_BYTES = 4 << 20
MAX_GENOMES = 1000
MAX_GENES = 10_000
MAX_INPUTS = 10_000


def genome_record(genome: Genome) -> dict[str, Any]:
    """A genome in JSON's types, exactly."""
    return {
        "inputs": genome.structure.inputs,
        "activation": genome.structure.activation.name.lower(),
        "genes": str(genome),
        "step_sizes": genome.step_sizes.tolist(),
    }


def genome_from_record(record: Any) -> Genome:
    activations = {activation.name.lower(): activation for activation in Activation}
    match record:
        case {"inputs": int(inputs), "activation": str(name), "genes": str(genes), "step_sizes": list(sizes)}:
            if name not in activations:
                raise InputError(f"a genome's activation must be one of {', '.join(activations)}")
            if not 1 <= inputs <= MAX_INPUTS or genes.count("(") > MAX_GENES:
                raise InputError(
                    f"a genome may have 1 to {MAX_INPUTS:,} inputs and at most {MAX_GENES:,} genes"
                )
            genome = parse_genome(genes, inputs, activations[name])
            if len(sizes) != len(genome) or not all(type(s) in (int, float) and 0 < s < 1e6 for s in sizes):
                raise InputError("a genome needs one positive step size for each gene")
            return Genome(genome.structure, genome.weights, np.array(sizes, float))
    raise InputError("a genome needs its inputs, activation, genes and step_sizes")


def save_population(genomes: Sequence[Genome], path: Path, task: str = "") -> None:
    """`task` names what the genomes were bred for, so that they are not used for something else."""
    records = [genome_record(genome) for genome in genomes]
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, "task": task, "genomes": records}
    write_file(path, json.dumps(content, indent=1) + "\n")


def load_population(path: Path, task: str = "") -> list[Genome]:
    content = read_bytes(path, MAX_BYTES, "population file")
    try:
        return _genomes_of(json.loads(content), task)
    except InputError as error:
        raise InputError(f"cannot use the population file {path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"the population file {path} is not JSON: {error}") from None


def _genomes_of(content: Any, task: str) -> list[Genome]:
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f'it lacks "format": "{FORMAT}"')
    version, records = content.get("format_version"), content.get("genomes")
    if type(version) is int and version > FORMAT_VERSION:
        raise InputError(f"it has format version {version}, which needs a newer hilkit")
    if version != FORMAT_VERSION:
        raise InputError(f"its format_version must be {FORMAT_VERSION}")
    if content.get("task", "") != task:
        raise InputError(f"it was bred for {str(content.get('task', ''))[:80]!r}, not for {task!r}")
    if not isinstance(records, list) or not 1 <= len(records) <= MAX_GENOMES:
        raise InputError(f"it must hold 1 to {MAX_GENOMES:,} genomes")
    genomes = [genome_from_record(record) for record in records]
    if len({(genome.structure.inputs, genome.structure.outputs) for genome in genomes}) > 1:
        raise InputError("its genomes differ in their inputs or outputs")
    return genomes
