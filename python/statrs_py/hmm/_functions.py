"""The recursions on their own, for any emission whose log-likelihoods you can compute."""

from typing import Any

from numpy.typing import ArrayLike

from statrs_py._inputs.sequences import Sequences, as_numbers, gather
from statrs_py._statrs import hmm as _core
from statrs_py._types import Floats, Integers
from statrs_py.hmm._arrays import Model, as_floats, check_probabilities


def _problem(
    start: Any, transitions: Any, log_likelihoods: Any, lengths: Any
) -> tuple[Model, Sequences]:
    n = as_floats("start", start).size
    start = check_probabilities("start", start, (max(n, 1),))
    transitions = check_probabilities("transitions", transitions, (n, n))
    table, lengths, _ = gather(log_likelihoods, lengths, n, "log_likelihoods")
    return Model("given", start, transitions, []), Sequences(
        as_numbers("log_likelihoods", table), lengths
    )


def forward(
    start: ArrayLike,
    transitions: ArrayLike,
    log_likelihoods: ArrayLike,
    lengths: ArrayLike | None = None,
) -> float:
    """The log-likelihood of the data, in constant memory; -inf if they are impossible.

    Parameters
    ----------
    start : array of shape (n_states,)
        The probability of each first state.
    transitions : array of shape (n_states, n_states)
        Row ``i`` holds the probabilities of the state after ``i``.
    log_likelihoods : array of shape (n_samples, n_states), or a list of them
        The log-likelihood of each observation in each state; -inf is allowed.
    lengths : array of int, optional
        The lengths of the sequences that were stacked in ``log_likelihoods``.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.hmm import forward
    >>> logs = np.log([[0.9, 0.2], [0.1, 0.8]])
    >>> round(forward([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], logs), 4)
    -1.617
    """
    return _core.log_likelihoods(*_problem(start, transitions, log_likelihoods, lengths))[0]


def forward_backward(
    start: ArrayLike,
    transitions: ArrayLike,
    log_likelihoods: ArrayLike,
    lengths: ArrayLike | None = None,
) -> tuple[float, Floats]:
    """The log-likelihood, and each state's probability at each step given its whole sequence.

    The parameters are those of :func:`forward`. Impossible data raise a ``ValueError``.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.hmm import forward_backward
    >>> logs = np.log([[0.9, 0.2], [0.1, 0.8]])
    >>> forward_backward([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], logs)[1].round(2)
    array([[0.7 , 0.3 ],
           [0.17, 0.83]])
    """
    return _core.posteriors(*_problem(start, transitions, log_likelihoods, lengths))


def viterbi(
    start: ArrayLike,
    transitions: ArrayLike,
    log_likelihoods: ArrayLike,
    lengths: ArrayLike | None = None,
) -> tuple[float, Integers]:
    """The joint log-probability of the data and their likeliest path, and that path.

    The parameters are those of :func:`forward`. Impossible data raise a ``ValueError``.

    Examples
    --------
    >>> import numpy as np
    >>> from statrs_py.hmm import viterbi
    >>> logs = np.log([[0.9, 0.2], [0.1, 0.8]])
    >>> viterbi([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], logs)[1]
    array([0, 1])
    """
    return _core.decode(*_problem(start, transitions, log_likelihoods, lengths), False)
