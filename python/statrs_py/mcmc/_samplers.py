"""The three kinds of sampler, each a tuned kernel and the state of its chains."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from statrs_py._base.state import State
from statrs_py._statrs import mcmc as _core
from statrs_py._stats.density import Density
from statrs_py._stats.seeds import as_generator, draw_seed
from statrs_py._types import Floats, RandomSource
from statrs_py.mcmc._arguments import Settings
from statrs_py.mcmc._convergence import Verdict, rounding_complaints

# The parameters of a block, its rule, and the user's function if the rule has one.
Block = tuple[list[int], str, Any]

_DRAWS_COMPARED = 8


def _allowing_overflow() -> np.errstate:
    """A far-out proposal may overflow the density harmlessly, and a NaN is reported anyway."""
    warned = [kind for kind, action in np.geterr().items() if action == "warn"]
    return np.errstate(**dict.fromkeys(warned, "ignore"))  # type: ignore[arg-type]


class Sampler:
    """Warms up when it is made, and never changes afterwards."""

    advice: str
    """What to try when the chains mix slowly."""

    blocks: Sequence[Block] = ()
    generators: Sequence[np.random.Generator] = ()

    def __init__(
        self, density: Density, settings: Settings, rng: RandomSource, method: State | None = None
    ) -> None:
        self.density, self.bounds, self.thin = density, settings.bounds, settings.thin
        with _allowing_overflow():
            self.kernel, self.state, self.warmup = _core.tune(
                self.target, settings.initial, rng, settings.warmup, method
            )
            self._check_rows_are_chains()

    def sample(self, draws: int) -> tuple[dict[str, Any], Self]:
        """The core's report of more draws, and the sampler that goes on from them."""
        successor = copy.copy(self)
        successor.generators = copy.deepcopy(self.generators)
        marks: dict[int, Any] = {}
        moves = self.blocks, successor.generators, marks
        with _allowing_overflow():
            report = _core.sample(self.target, self.kernel, self.state, draws, self.thin, moves)
        successor.state = report["state"]
        if report["made"] < draws:
            # The user's generators have run ahead of the last draw that was kept.
            for chain, state in marks.items():
                successor.generators[chain].bit_generator.state = state
        return report, successor

    def describe(self) -> State:
        """All that :func:`resume` needs, but for the user's functions."""
        return {name: getattr(self, name) for name in _CARRIED} | {
            "kind": next(kind for kind, cls in _KINDS.items() if cls is type(self)),
            "vectorized": self.density.vectorized,
            "blocks": [(indices, rule, f is not None) for indices, rule, f in self.blocks],
        }

    def judge(self, draws: Floats, log_density: Floats) -> Verdict:
        """How well the chains have mixed."""
        return Verdict.of(draws, None)

    def complaints(self, draws: Floats, names: Sequence[str]) -> list[str]:
        """What is wrong that no statistic of the chains can show."""
        return rounding_complaints(draws, self.bounds, names)

    def check_density(self, draws: Floats, log_density: Floats) -> None:
        """Refuses a density that does not give a run's values at a few of its draws."""
        for index in np.unique(np.linspace(0, draws.shape[1] - 1, _DRAWS_COMPARED, dtype=int)):
            points, stored = draws[:, index], log_density[:, index]
            values = self._evaluate(points)
            # The tolerance is for another processor, which may work in single precision.
            differs = ~np.isclose(values, stored, rtol=1e-6, atol=1e-4)
            # A density that is a random estimate cannot be compared.
            if differs.any() and np.array_equal(values, self._evaluate(points), equal_nan=True):
                chain = differs.argmax()
                raise ValueError(
                    f"{self.density.name} gives {values[chain]} at draws[{chain}, {index}], but "
                    f"gave {stored[chain]} in this run. It needs the same function, data and args"
                )

    @property
    def target(self) -> tuple[Any, Floats]:
        return self.density.callback, self.bounds

    def _evaluate(self, points: Floats) -> Floats:
        with _allowing_overflow():
            return np.array(_core.evaluate(self.target, points, self.density.gradient))

    def _check_rows_are_chains(self) -> None:
        """With as many chains as parameters, no shape shows that a function has them swapped."""
        density, points = self.density, self.state[0][:, : len(self.bounds)]
        if density.is_compiled or not density.vectorized or len(points) != len(self.bounds):
            return

        def evaluate(order: np.ndarray) -> Floats:
            return self._evaluate(points[order])[np.argsort(order)]

        order = np.arange(len(points))
        values = evaluate(order)
        is_repeatable = np.array_equal(values, evaluate(order))
        if is_repeatable and not np.allclose(values, evaluate(np.roll(order, 1)), 1e-4, 1e-4):
            raise ValueError(
                f"with vectorized=True each row is one chain's point, but {density.name} mixes the "
                "rows. Write parameter i as x[:, i], or pass vectorized=False"
            )


class AdaptiveMetropolis(Sampler):
    advice = "With many parameters, or a curved target, use nuts or reparameterise."

    def complaints(self, draws: Floats, names: Sequence[str]) -> list[str]:
        complaints = super().complaints(draws, names)
        if isinstance(self.kernel, dict) and not self.kernel["is_complete"]:
            complaints.append(
                "Warm-up was still finding new regions of mass when it had to stop, so the draws "
                "may miss some. The density may be improper, or have very many modes: narrow the "
                "bounds or the prior."
            )
        return complaints


class NoUTurn(Sampler):
    advice = "If that is not enough, check the gradient, reparameterise or raise max_depth."

    def __init__(
        self,
        density: Density,
        settings: Settings,
        rng: RandomSource,
        target_accept: float | None,
        max_depth: int,
    ) -> None:
        method = {"target_accept": target_accept, "max_depth": max_depth}
        super().__init__(density, settings, rng, method)

    def judge(self, draws: Floats, log_density: Floats) -> Verdict:
        """A trajectory keeps its energy, so the log-density can lag while every parameter mixes."""
        return Verdict.of(draws, log_density)


class Gibbs(Sampler):
    """Updates blocks in turn. ``steps`` are those of a fixed walk, for each parameter."""

    def __init__(
        self,
        density: Density,
        settings: Settings,
        rng: RandomSource,
        blocks: Sequence[Block],
        advice: str,
        steps: Floats | None = None,
    ) -> None:
        self.blocks, self.advice, generator = blocks, advice, as_generator(rng)
        steps = np.ones(len(settings.bounds)) if steps is None else steps
        # Each chain passes a generator of its own to the user's functions.
        calls_back = any(function is not None for _, _, function in blocks)
        chains = len(settings.initial) if calls_back else 0
        self.generators = np.random.default_rng(draw_seed(generator)).spawn(chains)
        walks = [[steps[indices].tolist() for indices, _, _ in blocks]] * len(settings.initial)
        method: State = {"moves": (blocks, self.generators, {}), "walks": walks}
        super().__init__(density, settings, generator, method)

    def complaints(self, draws: Floats, names: Sequence[str]) -> list[str]:
        """None, since it does not transform the bounds."""
        return []


_KINDS: dict[str, type[Sampler]] = {
    "metropolis": AdaptiveMetropolis,
    "nuts": NoUTurn,
    "gibbs": Gibbs,
}
_CARRIED = ("advice", "bounds", "generators", "kernel", "state", "thin", "warmup")


def resume(saved: State, log_density: Any, args: Any, functions: Sequence[Any]) -> Sampler:
    """The sampler that :meth:`Sampler.describe` described, with its functions put back."""
    needed = sum(has_function for _, _, has_function in saved["blocks"])
    if len(functions) != needed or not all(map(callable, functions)):
        raise TypeError(
            f"this run had {needed} proposal or conditional function(s), which must follow "
            f"log_density; got {functions!r}"
        )
    sampler, remaining = object.__new__(_KINDS[saved["kind"]]), iter(functions)
    vars(sampler).update({name: saved[name] for name in _CARRIED})
    sampler.blocks = [
        (i, rule, next(remaining) if has else None) for i, rule, has in saved["blocks"]
    ]
    sampler.density = Density(
        log_density, vectorized=saved["vectorized"], args=args, gradient=saved["kind"] == "nuts"
    )
    return sampler


def migrate_from_version_1(saved: State) -> State:
    """Then, a Metropolis proposal was one flow, NUTS had no jumps, and Gibbs had another name."""
    if saved["kind"] == "metropolis":
        kernel = dict(saved["kernel"])
        flow = {key: kernel.pop(key) for key in ("degrees", "centre", "factor", "warps", "bends")}
        return saved | {"kernel": kernel | {"flows": [flow], "weights": [1.0], "is_complete": True}}
    if saved["kind"] == "nuts":
        return saved | {"kernel": saved["kernel"] | {"flows": [], "weights": []}}
    return saved | {"kind": "gibbs"} if saved["kind"] == "sweep" else saved


def flat(point: Any) -> float:
    """The log-density of a Gibbs run that was given none."""
    return 0.0
