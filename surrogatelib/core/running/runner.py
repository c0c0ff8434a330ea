"""The runner, which memoises a program's runs, so that no job is done twice.

A `Job` asks for the program's outputs on one input with some parameters, and an `Answer` holds
them. For each job, the runner looks in memory, then in the cache on disk, and only then has its
executor run the program. This package's docstring has a glossary, and follows a run through all the
parts.

A program may be random, so an answer does not always hold for another seed, or for another repeat
(a further request for the same run). Each answer is stored under the widest key for which it holds:

- Widest, `job.key`: the run drew no random number, so its answer serves every seed and repeat.
- `key_of_seed`: the program has noise that we cannot seed, so the answer serves only the seed that
  asked for it.
- Narrowest, `key_of_repeat`: the run drew seeded random numbers, or was a replicate, so its answer
  serves only its own seed and repeat.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from surrogatelib.core.errors import Notice
from surrogatelib.core.examples import item_bytes
from surrogatelib.core.program import Inputs, Outputs
from surrogatelib.core.running.caching.cache import Cache
from surrogatelib.core.running.caching.keys import (
    is_scalar,
    job_of,
    key_of_repeat,
    key_of_seed,
    parameters_key,
)
from surrogatelib.core.running.caching.spot_checks import Agreement, choose_spot_checks, spot_check
from surrogatelib.core.running.jobs import Answer, Executor, Finished, Job, Output
from surrogatelib.core.running.layouts import conform, tabulate
from surrogatelib.core.spaces.boxes import Box
from surrogatelib.core.spaces.parameters import Setting
from surrogatelib.core.timing import NO_DEADLINE, Deadline

NOT_RUN = Notice("not-run", "the time was up")

# A write to the cache waits for the disk only if its answers took longer than this to compute.
# Cheaper answers survive a killed process, but maybe not a power cut.
_SECONDS_WORTH_A_SYNC = 0.1
# Answers that are too cheap to be stored one by one are gathered, and stored this often.
_SECONDS_BETWEEN_SAVES = 1
# The rows to spot-check are chosen from a sample of the cache, so that a large cache opens quickly.
_MOST_SPOT_CHECK_CANDIDATES = 1000

# A callback that moves a progress bar. It is given the number of further jobs that have ended.
Advance = Callable[[int], Any]

_log = logging.getLogger("surrogatelib")


def ignore_progress(_count: int) -> None:
    """Do nothing. This is the `Advance` callback for work that shows no progress."""


@dataclass
class Runner:
    """A `Program` that wraps another, and runs it only for outputs that are not already cached.

    `open_runs` makes one. A failure is remembered only as long as the runner lives, since its cause
    may be temporary.

    Fields:
        execute: Where jobs are done: in this process, in workers or on a cluster.
        cache: The answers on disk, or None if they are not kept.
        parameters: The default parameters, by name.
        seed: The seed from which each run's own seed is derived, or None if runs are not seeded.
        layout: The names, shapes and units of the outputs of the first run that succeeded.
        answers_by_key: Each answer so far.
        failures: Each job that has failed, with the cause.
        reused: How many answers came from the cache.
        on_failure: A function to call after each failure is added to `failures`.
        reshape: If set, it changes each good answer before that goes into a table.
    """

    execute: Executor
    cache: Cache | None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    layout: tuple[Output, ...] = ()
    answers_by_key: dict[bytes, Answer] = field(default_factory=dict)
    failures: list[tuple[Job, Notice]] = field(default_factory=list)
    reused: int = 0
    on_failure: Callable[[], Any] | None = None
    reshape: Callable[[Answer], Answer] | None = None

    # A `Program` with no identity is not cached by its callers. A runner keeps its own cache.
    identity = None

    def __post_init__(self) -> None:
        # How the cached answers compare with the program as it is now. `check_cache` sets this.
        self._agreement = Agreement.SAME
        # Until some answer is stored under a seed or a repeat, each job needs only one look-up.
        self._has_narrow_keys = False
        # How often `run_sample` has been asked for each job's key.
        self._times_sampled: Counter[bytes] = Counter()
        self._unsaved: dict[bytes, Answer] = {}
        self._next_save = Deadline.after(_SECONDS_BETWEEN_SAVES)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the outputs, once a run has succeeded."""
        return tuple(output.name for output in self.layout)

    @property
    def draws_random_numbers(self) -> bool:
        """Whether any run so far has drawn from a generator that we seed."""
        return any(answer.is_random for answer in self.answers_by_key.values())

    def __call__(self, inputs: Inputs, parameters: Mapping[str, Any] | None = None) -> Outputs:
        """Run each input with the same parameters."""
        return self.run_each(inputs, [parameters or {}] * len(inputs))

    def run_each(
        self,
        inputs: Inputs,
        parameters: Sequence[Mapping[str, Any]],
        advance: Advance = ignore_progress,
        deadline: Deadline = NO_DEADLINE,
    ) -> Outputs:
        """Run each input with its own parameters. No run is begun after the `deadline`."""
        answers = self.answers(self.jobs(inputs, parameters), advance, deadline)
        return self._tabulate(answers)

    def run_sample(
        self, inputs: Inputs, advance: Advance = ignore_progress, deadline: Deadline = NO_DEADLINE
    ) -> Outputs:
        """Run a further sample of inputs, with the default parameters.

        If an earlier sample had the same input, a random program is run on it again with other
        random numbers. So its test rows do not share the noise of its training rows.
        """
        return self._tabulate(self.sample_answers(inputs, advance, deadline))

    def sample_answers(
        self, inputs: Inputs, advance: Advance = ignore_progress, deadline: Deadline = NO_DEADLINE
    ) -> list[Answer]:
        """The answers of `run_sample`, before they are made into a table."""
        jobs = self.jobs(inputs, [{}] * len(inputs), self._times_sampled)
        return self.answers(jobs, advance, deadline)

    def run_replicates(
        self, inputs: Inputs, number: int, advance: Advance, deadline: Deadline
    ) -> Outputs:
        """Really run these inputs again, with other random numbers. Each `number` is run once."""
        jobs = [job._replace(repeat=-number) for job in self.jobs(inputs, [{}] * len(inputs))]
        self._has_narrow_keys = True
        return self._tabulate(self.answers(jobs, advance, deadline))

    def note_guarded(self, rows: np.ndarray) -> None:
        """Record in the cache that a guard needed these rows, so that `compile` can learn them."""
        self.flush()
        if self.cache and len(rows):
            self.cache.note_guarded([item_bytes(row) for row in rows])

    def forget(self) -> None:
        """Drop the answers in memory, so that a failed run is tried again. The cache stays."""
        self.flush()
        self.answers_by_key.clear()
        self.failures.clear()
        if not self._has_narrow_keys:  # otherwise these counts give each repeat its own seed
            self._times_sampled.clear()

    def guarded_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The noted rows whose answers are cached, from the oldest, and those answers' values."""
        noted = self.cache.guarded() if self.cache else []
        rows = np.array([np.frombuffer(row, "<f8") for row in noted])
        jobs = self.jobs(rows, [{}] * len(rows))
        self._load_from_cache(jobs)
        answers = [self._answer_in_memory(job) or Answer(error=NOT_RUN) for job in jobs]
        outputs = self._tabulate(answers)
        is_cached = ~np.isin(np.arange(len(rows)), list(outputs.errors))
        return rows[is_cached], outputs.values[is_cached]

    def run_settings(
        self, batches: Sequence[tuple[Inputs, Setting]], advance: Advance = ignore_progress
    ) -> list[np.ndarray]:
        """Run several batches of inputs side by side, each with its own setting of the parameters.

        Returns:
            An array of outputs for each batch, with NaN in each row that failed.
        """
        jobs: list[Job] = []
        batch_ends = []
        for inputs, setting in batches:
            jobs += self.jobs(inputs, [dict(setting)] * len(inputs))
            batch_ends.append(len(jobs))
        answers = self.answers(jobs, advance)
        values = self._tabulate(answers).values
        return np.split(values, batch_ends[:-1])

    def jobs(
        self,
        inputs: Inputs,
        parameters: Sequence[Mapping[str, Any]],
        times_asked: Counter[bytes] | None = None,
    ) -> list[Job]:
        """Make a job for each input.

        Args:
            inputs: The inputs.
            parameters: For each input, the values that replace the defaults.
            times_asked: How often each key was asked for before, which numbers the repeats. It is
                brought up to date. By default, the count starts again.
        """
        if times_asked is None:
            times_asked = Counter()
        # A default that is not a scalar, such as an array, is covered by the program's identity. So
        # it is left out of each job's key.
        scalars = {name: value for name, value in self.parameters.items() if is_scalar(value)}
        jobs = []
        previous = None
        for item, overrides in zip(self.job_inputs(inputs), parameters, strict=True):
            if overrides is not previous:  # consecutive inputs usually share one dict
                previous = overrides
                prefix = parameters_key({**scalars, **overrides})
                merged = {**self.parameters, **overrides}
            key = prefix + item_bytes(item)
            if self.seed is None:
                jobs.append(Job(key, item, merged))
            else:
                jobs.append(Job(key, item, merged, seed=self.seed, repeat=times_asked[key]))
                times_asked[key] += 1
        return jobs

    def job_inputs(self, inputs: Inputs) -> Inputs:
        """Convert the inputs to lists of floats, for jobs. A subclass may allow other inputs."""
        return np.asarray(inputs, float).tolist()

    def answers(
        self,
        jobs: Sequence[Job],
        advance: Advance = ignore_progress,
        deadline: Deadline = NO_DEADLINE,
    ) -> list[Answer]:
        """Get the answer to each job, running only those jobs that have no stored answer.

        A job that was not begun by the `deadline` fails with `NOT_RUN`.
        """
        self._load_from_cache(jobs)
        missing = self._unanswered(jobs)
        advance(len(jobs) - len(missing))
        # Jobs go in waves. The first wave has one job for each key: if its run draws no random
        # number, its answer serves the repeats too. A `Supervisor` discards an answer if a file
        # changed during the run, and such a job goes again in the next wave.
        wave = _first_of_each_key(missing)
        while wave and not deadline.has_passed:
            run_count = self._run_wave(wave, advance, deadline)
            still_missing = self._unanswered(missing)
            served_by_others = len(missing) - len(still_missing) - run_count
            advance(served_by_others)
            missing = still_missing
            wave = self._unanswered(wave) or missing
        return [self._answer_in_memory(job) or Answer(error=NOT_RUN) for job in jobs]

    def check_cache(self, box: Box) -> None:
        """Run two cached rows again, and set the cache aside if their answers have changed.

        Args:
            box: The ranges of the inputs. Rows within them are checked first.
        """
        stored = self.cache.sample(_MOST_SPOT_CHECK_CANDIDATES) if self.cache else {}
        earlier = []
        for key, answer in stored.items():
            if job := job_of(key, answer, self.parameters):
                earlier.append((job, answer))
        self._agreement = spot_check(choose_spot_checks(earlier, box), self._rerun)
        if self._agreement is Agreement.DIFFERENT:
            text = "The program no longer gives the answers in its cache, so those are not used."
            _log.warning("%s", Notice("stale-cache", text))

    def save_later(self, key: bytes, answer: Answer) -> None:
        """Have the next `flush` put this answer into the cache."""
        self._unsaved[key] = answer

    def flush_if_due(self) -> None:
        """Call `flush` if a second has passed since it was last called."""
        if self._next_save.has_passed:
            self.flush()

    def flush(self) -> None:
        """Put into the cache the answers that are not yet there."""
        unsaved = self._unsaved
        self._unsaved = {}
        self._next_save = Deadline.after(_SECONDS_BETWEEN_SAVES)
        if not (self.cache and unsaved):
            return
        # Only a success drops a stale cache. While every run fails, the cause may be one that
        # passes, such as a licence server that is down.
        if self._agreement is Agreement.DIFFERENT:
            self.cache.clear()
            self._agreement = Agreement.SAME
        seconds = sum(answer.seconds for answer in unsaved.values())
        is_costly = math.isnan(seconds) or seconds > _SECONDS_WORTH_A_SYNC
        self.cache.put(unsaved, durable=is_costly)

    def _tabulate(self, answers: Sequence[Answer]) -> Outputs:
        if self.reshape is None:
            return tabulate(answers, self.layout)
        # A good answer so far shows what `reshape` makes of one, even if all of these have failed.
        reshaped = [answer if answer.error else self.reshape(answer) for answer in answers]
        earlier = (self.reshape(each) for each in self.answers_by_key.values() if not each.error)
        good = next(answer for answer in chain(reshaped, earlier) if not answer.error)
        return tabulate(reshaped, good.layout)

    def _run_wave(self, wave: Sequence[Job], advance: Advance, deadline: Deadline) -> int:
        """Have these jobs done, and keep their answers. Return how many were answered."""
        count = 0
        in_time = (job for job in wave if not deadline.has_passed)
        with closing(self.execute(in_time)) as stream:  # so that Ctrl-C frees its locks
            for finished in stream:
                self._keep(finished)
                advance(len(finished))
                count += len(finished)
        return count

    def _rerun(self, job: Job) -> Answer:
        """Run a job for a spot check, and again as long as a `Supervisor` discards the answer."""
        while True:
            finished = list(chain.from_iterable(self.execute(iter([job]))))
            if finished:
                _, answer = finished[0]
                return answer

    def _unanswered(self, jobs: Sequence[Job]) -> list[Job]:
        return [job for job in jobs if not self._answer_in_memory(job)]

    def _answer_in_memory(self, job: Job) -> Answer | None:
        if not self._has_narrow_keys:
            return self.answers_by_key.get(job.key)
        for key in _possible_keys(job):
            if key in self.answers_by_key:
                return self.answers_by_key[key]
        return None

    def _load_from_cache(self, jobs: Sequence[Job]) -> None:
        if not self.cache or self._agreement is Agreement.DIFFERENT:
            return
        wanted = {key for job in self._unanswered(jobs) for key in _possible_keys(job)}
        cached = self.cache.get(sorted(wanted))
        if self._agreement is Agreement.NOISY:
            cached = {key: answer for key, answer in cached.items() if answer.seed == self.seed}
        if cached and not self.layout:
            self.layout = next(iter(cached.values())).layout
        self.answers_by_key |= cached
        widest_keys = {job.key for job in jobs}
        if not cached.keys() <= widest_keys:
            self._has_narrow_keys = True
        self.reused += len(cached)

    def _keep(self, finished: Finished) -> None:
        """Remember these answers, and cache the good ones: at once, unless all runs were quick."""
        for job, raw_answer in finished:
            self.layout = self.layout or raw_answer.layout
            answer = conform(raw_answer, self.layout)
            key = self._widest_key(job, answer)
            self.answers_by_key[key] = answer
            if key != job.key:
                self._has_narrow_keys = True
            if answer.error is None:
                self.save_later(key, answer)
            else:
                self.failures.append((job, answer.error))
                if self.on_failure:
                    self.on_failure()
        if all(answer.is_quick for _, answer in finished):
            self.flush_if_due()
        else:
            self.flush()

    def _widest_key(self, job: Job, answer: Answer) -> bytes:
        """The key to store this answer under. The module's docstring explains the three kinds."""
        if answer.is_random or job.repeat < 0:
            return key_of_repeat(job)
        if self._agreement is Agreement.NOISY:
            return key_of_seed(job)
        return job.key


def _possible_keys(job: Job) -> tuple[bytes, ...]:
    """The keys that the job's answer could have, from the narrowest to the widest."""
    if job.repeat < 0:
        return (key_of_repeat(job),)
    if job.seed is None:
        return (job.key,)
    return key_of_repeat(job), key_of_seed(job), job.key


def _first_of_each_key(jobs: Sequence[Job]) -> list[Job]:
    first_jobs: dict[bytes, Job] = {}
    for job in jobs:
        first_jobs.setdefault(job.key, job)
    return list(first_jobs.values())
