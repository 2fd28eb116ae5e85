"""R, Ruby, Node.js and free-threaded Python, with real native libraries."""

from __future__ import annotations

from pathlib import Path

from harness import cached, conda
from harness.toolchains import install
from soak.model import METHODS, PROGRAMS, KnownBug, Part, Suite

MODES = (*METHODS, "stress")


def r_examples() -> list[Part]:
    rscript = conda("r-base=4.4.3", "r-matrix", "r-rpart") / "bin/Rscript"
    # An instrumented package has its small vectors watched, and its calls stressed.
    return [
        Part(name, [rscript, "examples.R", name], [PROGRAMS / "examples.R"], flags=("--instrument", name))
        for name in ("Matrix", "rpart", "splines")
    ]


def ruby_extensions() -> list[Part]:
    prefix = conda("ruby=4.0.6")
    flags = ("--instrument", str(prefix / "lib/ruby"))
    return [Part("extensions", [prefix / "bin/ruby", "extensions.rb"], [PROGRAMS / "extensions.rb"], flags=flags)]


def node_addons() -> list[Part]:
    prefix, packages = conda("nodejs=22.22.3"), ["better-sqlite3@11.10.0", "classic-level@3.0.0"]

    def make(folder: Path) -> None:
        folder.mkdir()
        environment = [
            f"PATH={prefix}/bin:/usr/bin:/bin",
            f"npm_config_nodedir={prefix}",
            "npm_config_build_from_source=better-sqlite3",
        ]
        install("env", *environment, "npm", "install", "--prefix", folder, *packages)

    modules = cached("npm", packages, make) / "node_modules"
    command: list[str | Path] = [prefix / "bin/node", "addons.js"]
    return [
        Part(
            "addons",
            command,
            [PROGRAMS / "addons.js"],
            {"NODE_PATH": str(modules)},
            flags=("--instrument", str(modules)),
        )
    ]


def free_threaded() -> list[Part]:
    interpreter = conda("python-freethreading=3.14") / "bin/python"
    return [Part("threads", [interpreter, "threads.py"], [PROGRAMS / "threads.py"])]


EMPTY_VALUE = KnownBug(
    "leak",
    "batch_do(napi_env__*, napi_callback_info__*)",
    "classic-level never deletes its copy of an empty key or value",
)
SUITES = [
    Suite("r", r_examples, MODES),
    Suite("ruby", ruby_extensions, (*MODES, "thorough")),
    Suite("node-addons", node_addons, MODES, known_bugs=(EMPTY_VALUE,)),
    Suite("free-threaded", free_threaded),
]
