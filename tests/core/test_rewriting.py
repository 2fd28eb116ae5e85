"""Random assembly code gives the same results instrumented as plain."""

import itertools
import random

import pytest

from harness import compile_c, run, seamsan

FUNCTIONS = 40
# The block is in rdi, an index in rsi, and the leaf's address in r12.
VALUES = ["rax", "rcx", "rdx", "r8", "r9", "r10", "r11"]
CONDITIONS = ["e", "ne", "b", "a", "l", "g", "s", "o", "p"]


class Writer:
    def __init__(self, seed):
        self.random, self.labels = random.Random(seed), itertools.count()

    def label(self):
        return f".L{next(self.labels)}"

    def straight(self, is_leaf):
        pick, offset = self.random.choice, self.random.randrange(0, 180)
        one, other, memory = (
            pick(VALUES),
            pick(VALUES),
            pick([f"[rdi + {offset}]", f"[rdi + rsi * 8 + {offset}]", "[rdi]"]),
        )
        below = f"[rsp - {pick(range(8, 136, 8))}]"
        choices = [
            f"mov {one}, {memory}",
            f"mov {memory}, {one}",
            f"{pick(['add', 'adc', 'sbb', 'xor', 'cmp'])} {one}, {memory}",
            f"{pick(['add', 'adc', 'sub', 'xchg'])} {memory}, {one}",
            f"cmp {one}, {other}",
            f"cmov{pick(CONDITIONS)} {one}, {memory}",
            f"set{pick(CONDITIONS)} byte ptr {memory}",
            f"inc word ptr {memory}",
            f"mov al, {memory}",
            f"lea rax, {memory}; mov rax, [rax]",
            f"mov cl, {pick([0, 1])}; rol qword ptr {memory}, cl",
            f"movups xmm{pick(range(16))}, {memory}",
            f"movups {memory}, xmm{pick(range(16))}",
            f"add {one}, [rip + constant]",
        ]
        if is_leaf:
            return pick([*choices, f"mov {below}, {one}", f"mov {one}, {below}"])
        calls = ["call leaf", "call r12", "mov eax, [rdi]; call r12", "call leaf; mov rdx, [rdi]; call [rsp]"]
        return pick([*choices, *calls, "call takes_flags", "call gives_flags"])

    def block(self, is_leaf, depth):
        lines = []
        for _ in range(self.random.randint(1, 8)):
            end, kind = self.label(), self.random.random() if depth else 1
            if kind < 0.15:
                lines += [f"j{self.random.choice(CONDITIONS)} {end}", *self.block(is_leaf, depth - 1), f"{end}:"]
            elif kind < 0.2:
                lines += ["mov ecx, 3", f"{end}: xchg [rdi + rcx], al", f"loop {end}"]
            elif kind < 0.3:
                lines += self.switch(is_leaf, depth, end)
            else:
                lines.append(self.straight(is_leaf))
        return lines

    def switch(self, is_leaf, depth, end):
        table, cases = self.label(), [self.label() for _ in range(8)]
        lines = [f"lea rbx, [rip + {table}]", "jmp [rbx + rsi * 8]"]
        lines += [".pushsection .data", f"{table}: .quad {', '.join(cases)}", ".popsection"]
        for case in cases:
            lines += [f"{case}:", *self.block(is_leaf, depth // 2), f"jmp {end}"]
        return [*lines, f"{end}:"]

    def function(self, name):
        is_leaf = self.random.random() < 0.4
        start = ["push rbx; push r12", "lea r12, [rip + leaf]; push r12", *(f"mov {it}, rsi" for it in VALUES)]
        start += [f"mov [rsp - {offset}], rsi" for offset in range(8, 136, 8) if is_leaf]
        start += [f"movq xmm{number}, rsi" for number in range(16)]
        start += ["shr rsi, 61; cmp rax, 5"]
        end = [f"adc rax, {it}; rol rax, 7" for it in VALUES]
        return function(name, [*start, *self.block(is_leaf, 2), *end, "pop r12; pop r12; pop rbx"])


def function(name, lines):
    return [f".type {name}, @function", f"{name}:", ".cfi_startproc", *lines, "ret", ".cfi_endproc"]


def program(seed):
    writer, names = Writer(seed), [f"f{number}" for number in range(FUNCTIONS)]
    lines = [".intel_syntax noprefix", ".text"]
    lines += function("leaf", ["add al, [rdi]"])
    lines += function("takes_flags", ["mov rdx, [rdi + 3]", "adc rax, rdx"])
    lines += function("gives_flags", ["cmp rax, rcx", "mov r8, [rdi + 5]"])
    lines += [line for name in names for line in writer.function(name)]
    lines += [".data", "constant: .quad 77", ".globl functions", f"functions: .quad {', '.join(names)}, 0"]
    return "\n".join([*lines, '.section .note.GNU-stack, "", @progbits', ""])


@pytest.mark.parametrize("seed", range(6))
def test_generated_code_gives_the_same_results(seed, programs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "functions.S"
    source.write_text(program(seed))
    driver = compile_c(programs / "generated.c", "-c", name="driver.o")
    assert run(["cc", driver, source, *(["-no-pie"] if seed % 2 else []), "-o", "main"]).status == 0
    plain, watched = run(["./main"]), seamsan("./main")
    assert plain.status == 0
    watched.assert_clean(plain.stdout)
    [module] = watched.report["coverage"]["instrumented"]
    assert module["checked"] > 0.9 * module["accesses"] > 500
