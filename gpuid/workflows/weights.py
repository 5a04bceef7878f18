"""The weights of an analysis: checked before the long work, and reported after."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpuid._messages import note, warn
from gpuid._validation import checked_weights, finite_numbers, known_values
from gpuid.backend import to_host
from gpuid.explain.comparison import Comparison, Regions, categories_of
from gpuid.explain.reweighting import GAS_CONSTANT, Reweighting
from gpuid.io import Features
from gpuid.io.features import listing
from gpuid.io.tables.columns import biasing_action, is_bias_energy
from gpuid.segmentation.result import HidalgoResult
from gpuid.workflows.sections import Columns, Section, Sheet

Weights: TypeAlias = str | ArrayLike | None
Bias: TypeAlias = str | Sequence[str] | Mapping[str, ArrayLike] | ArrayLike | None

_FEW_ROWS = 50
_MOST_STATES = 12  # of one variable


def find_reweighting(
    features: Features,
    variables: Mapping[str, ArrayLike],
    weights: Weights,
    bias: Bias,
    temperature: float | None,
) -> Reweighting | None:
    """The arguments of `analyze` as one value, or None if the rows count as they are."""
    _check_arguments(weights, bias, temperature)
    n, lengths = len(features.X), features.search.get("trajectory_lengths")
    are_frames = features.search.get("exclude_window") == "auto"
    columns = {**features.rows, **variables}
    if are_frames or "time" in (*columns, *features.columns):
        held = _biases({**columns, **_named_like_biases(features)})
    else:  # where a feature such as "layer.bias" is no energy
        held = _biases({name: own for name, own in columns.items() if is_bias_energy(name)})
    if weights is not None:
        ((name, values),) = _named(features, columns, weights, "weights").items()
        if is_bias_energy(name):
            raise ValueError(f"{name!r} is an energy: give it as --bias, with --temperature")
        found, how = checked_weights(values, n, name), "the given weights"
    elif bias is not None:
        assert temperature
        terms = _named(features, columns, bias, "bias")
        for name in terms:
            if name.endswith(".bias") and (other := name[:-4] + "rbias") in terms:
                raise ValueError(f"{name!r} and {other!r} are one bias: give only {other!r}")
            if "kcal" in name.lower():
                raise ValueError(f"{name!r} must be in kJ/mol: multiply it by 4.184, and rename it")
        energy = sum(finite_numbers(values, n, name) for name, values in terms.items())
        found = checked_weights(np.exp((energy - np.max(energy)) / GAS_CONSTANT / temperature), n)
        how = f"exp(V / kT), with V = {' + '.join(terms)} in kJ/mol and T = {temperature:g} K"
        undone = set(map(biasing_action, terms))
        if None not in undone and (left := [b for b in held if biasing_action(b) not in undone]):
            warn(f"the weights do not undo {listing(left)}: repeat --bias for each term")
        if lengths is not None and np.size(lengths) > 1:
            note(
                "The trajectories are taken to share one bias. Umbrella windows do not: they need "
                "weights from WHAM or MBAR (--weights)."
            )
    elif held:
        warn(
            f"the run was biased ({listing(held)}), so shares and kinetics are left out, and "
            "the other tables describe the frames as they were sampled. To reweight them, "
            "give --bias and --temperature, or --weights"
        )
        return Reweighting(None)
    else:
        return None
    reweighting = Reweighting(found, temperature, are_frames)
    size = reweighting.effective_size
    note(
        f"Shares and histograms are reweighted by {how}. The effective sample size is {size:,.0f} "
        f"of {n:,} rows. The regions and their dimensions are those of the rows as sampled."
    )
    if size < min(_FEW_ROWS, n / 2):
        warn(
            f"the weights leave an effective sample size of {size:.0f}, too few to trust the "
            "shares or their intervals. Check the bias's unit, and leave out the start of a run "
            "whose bias was still growing"
        )
    return reweighting


def _check_arguments(weights: Weights, bias: Bias, temperature: float | None) -> None:
    if weights is not None and bias is not None:
        raise ValueError("give weights (--weights) or a bias (--bias), not both")
    if temperature is None:
        if bias is not None:
            raise ValueError("a bias needs the run's temperature in kelvin (--temperature)")
    elif not isinstance(temperature, Real) or not 0 < temperature < np.inf:
        raise ValueError(f"temperature must be positive, in kelvin, got {temperature!r}")
    elif weights is None and bias is None:
        raise ValueError("a temperature goes with a bias (--bias) or with weights (--weights)")


def _named_like_biases(features: Features) -> dict[str, np.ndarray]:
    return {name: features.variable(name) for name in features.columns if biasing_action(name)}


def _biases(columns: Mapping[str, ArrayLike]) -> list[str]:
    """A column for each of PLUMED's actions that biased the run. A wall never touched did not."""
    actions: dict[str, str] = {}
    for name in sorted(columns, key=lambda name: not is_bias_energy(name)):
        if action := biasing_action(name):
            actions.setdefault(action, name)
    return [
        name
        for name in actions.values()
        if not is_bias_energy(name) or ((own := to_host(columns[name])) != own[0]).any()
    ]


def _named(
    features: Features, columns: Mapping[str, ArrayLike], given: Bias, keyword: str
) -> dict[str, ArrayLike]:
    """Columns by their names, or values, with one for each row of the features."""
    if isinstance(given, Mapping):
        return {name: features.of_kept_rows(to_host(own), name) for name, own in given.items()}
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and names and isinstance(names[0], str)):
        return {keyword: features.of_kept_rows(to_host(given), keyword)}
    for name in set(map(str, names)).intersection(features.columns):
        raise ValueError(
            f"{name!r} is one of the features: read the table with drop={name!r}, or take the "
            f"column out and pass its values as {keyword}="
        )
    return {n: columns[n] if n in columns else features.variable(n) for n in map(str, names)}


def free_energy_table(
    reweighting: Reweighting,
    result: HidalgoResult,
    comparisons: Mapping[str, Comparison],
    variables: Mapping[str, ArrayLike],
) -> dict[str, np.ndarray]:
    """A row for each region, and for each value of the compared variables that have few."""
    states: list[tuple[str, np.ndarray, Regions]] = [("region", np.arange(result.K), result)]
    for name, compared in comparisons.items():
        if name == "system":  # whose weights stand in no relation to each other
            continue
        if compared.categorical and len(set(compared.table["value"])) <= _MOST_STATES:
            values, known = known_values(variables[name], len(result.labels), name)
            labels = np.full(len(values), -1)
            names, labels[known] = np.unique(categories_of(values[known]), return_inverse=True)
            states.append((name, names, labels))
    tables = [
        {"variable": np.full(len(names), name, object), "value": names.astype(object)}
        | reweighting.populations(labels)
        for name, names, labels in states
    ]
    table = {key: np.concatenate([own[key] for own in tables]) for key in tables[0]}
    return {key: values[table["n"] > 0] for key, values in table.items()}


def free_energy_section(reweighting: Reweighting, table: Columns) -> Section:
    unit = "kJ/mol" if reweighting.temperature else "kT"
    lines = []
    for name, value, _, _, p, p_low, p_high, energy, low, high in zip(*table.values(), strict=True):
        found = []
        if name != "region":  # whose share heads the summary
            found.append(f"a share of {_percent(p)} ({_percent(p_low)} to {_percent(p_high)})")
        if low < high:
            found.append(
                f"a free energy {energy:.1f} ({low:.1f} to {high:.1f}) {unit} above the lowest"
            )
        if found and (table["variable"] == name).sum() > 1:
            lines.append(f"After reweighting, {name} {value} has {' and '.join(found)}.")
    facts = {"effective_size": reweighting.effective_size, "temperature": reweighting.temperature}
    meaning = f"Free energies are in {unit}, above the most populated state. Intervals are at 95%."
    return Section(
        "Reweighted shares and free energies",
        "\n".join(lines),
        {"reweighting": {**facts, "unit": unit, "states": table}},
        [Sheet("free_energies", "States" if len(table["n"]) > 1 else None, table, meaning)],
    )


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
