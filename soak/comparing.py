"""Judges a run under seamsan against its plain twin."""

from __future__ import annotations

from dataclasses import dataclass, field

from soak.model import KnownBug, Outcome, Suite


@dataclass
class Verdict:
    changed: list[str] = field(default_factory=list)
    false_errors: list[str] = field(default_factory=list)
    # Hangs, and runs that prove nothing.
    broken: list[str] = field(default_factory=list)
    real_bugs: set[KnownBug] = field(default_factory=set)

    @property
    def problems(self) -> list[str]:
        return [*self.broken, *self.false_errors, *self.changed]


def is_complete(outcome: Outcome) -> bool:
    """A suite may fail some tests on this machine even when plain, but a program must succeed."""
    results = set(outcome.tests.values())
    return not outcome.hung and bool(results) and (outcome.status == 0 or "passed" in results)


def judge(suite: Suite, plain: Outcome | None, watched: Outcome) -> Verdict:
    verdict = Verdict()
    for error in watched.errors:
        bugs = {bug for bug in suite.known_bugs if bug.kind == error.kind and bug.function in error.functions}
        verdict.real_bugs |= bugs
        if not bugs:
            verdict.false_errors.append(f"error[{error.kind}]: {error.message}")
    if plain and not is_complete(plain):
        verdict.broken.append("the plain run " + ("hung" if plain.hung else f"failed, with status {plain.status}"))
    elif not is_complete(watched):
        verdict.broken.append("it hung" if watched.hung else f"it failed, with status {watched.status}")
    elif plain:
        for name in sorted(plain.tests.keys() | watched.tests.keys()):
            before, after = plain.tests.get(name, "absent"), watched.tests.get(name, "absent")
            if before != after:
                verdict.changed.append(f"{name}: {before} -> {after}")
        if plain.status != watched.status and not verdict.changed:
            verdict.changed.append(f"exit status: {plain.status} -> {watched.status}")
    return verdict
