"""Compiles C# with the SDK's compiler alone, which needs no NuGet."""

import json
import subprocess
from pathlib import Path

from harness.toolchains import cached, conda

SDK = "dotnet-sdk=10.0.401"
RUNTIMES = {"10": SDK, "8": "dotnet-runtime=8"}
ASSEMBLIES = ["Private.CoreLib", "Runtime", "Console", "Threading", "Collections", "Linq", "IO.Compression"]
ASSEMBLIES += ["Collections.Concurrent", "Threading.Tasks.Parallel", "Memory", "Text.Json", "Text.RegularExpressions"]


def csharp(source, *flags, version="10", libraries=(), tiered=True):
    """The command that runs a C# file, optimised and with its native libraries beside it."""
    source, sdk, root = Path(source), conda(SDK) / "lib/dotnet", conda(RUNTIMES[version]) / "lib/dotnet"
    (framework,) = root.glob("shared/Microsoft.NETCore.App/*")
    options = ["-nologo", "-optimize", "-unsafe", "-debug:portable", *flags]
    options += [f"-r:{framework}/System.{name}.dll" for name in ASSEMBLIES]
    properties = {"System.Globalization.Invariant": True, "System.Runtime.TieredCompilation": tiered}
    wanted = {"name": "Microsoft.NETCore.App", "version": framework.name}

    def build(folder):
        folder.mkdir()
        (compiler,) = sdk.glob("sdk/*/Roslyn/bincore/csc.dll")
        subprocess.run([sdk / "dotnet", compiler, *options, f"-out:{folder}/Main.dll", source], check=True)
        settings = {"runtimeOptions": {"framework": wanted, "configProperties": properties}}
        (folder / "Main.runtimeconfig.json").write_text(json.dumps(settings))
        for library in libraries:
            (folder / library.name).symlink_to(library)

    folder = cached("csharp", [source, source.read_text(), options, properties, libraries], build)
    return [str(root / "dotnet"), str(folder / "Main.dll")]
