"""Random assembly code gives the same results instrumented as plain, and its bad accesses are found."""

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
            f"add rdi, {offset}; mov {one}, [rdi + 3]; sub rdi, {offset}; cmp {one}, {other}",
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
    return [
        f".type {name}, @function",
        f"{name}:",
        ".cfi_startproc",
        *lines,
        "ret",
        ".cfi_endproc",
        f".size {name}, . - {name}",
    ]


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


SIZE = 200
DRIVER = f"""
#include <stdlib.h>
extern void (*functions[])(char *, long);
int main(void) {{
    for (int round = 0; round < 3000; round++) {{
        for (int number = 0; functions[number]; number++) {{
            char *block = calloc({SIZE}, 1);
            if (round == ROUND) functions[number](block, 2);
            free(block);
        }}
    }}
}}
"""


def stretch_with_one_bad_access(dice):
    """Instructions without a jump between them."""
    lines, moved, count = [], 0, dice.randint(2, 9)
    bad_number = dice.randrange(count)
    for number in range(count):
        if dice.random() < 0.3:
            step = dice.randint(-40, 40)
            lines.append(f"add rdi, {step}")
            moved += step
        lines += dice.choice([[], ["cmp rax, rcx"], ["adc rdx, rdx"], ["mov r8, rdx"]])
        width, instruction = dice.choice(
            [(1, "mov al, {}"), (4, "mov ecx, {}"), (8, "mov r9, {}"), (16, "movups xmm0, {}")]
        )
        offset = dice.randint(0, SIZE - width)
        if number == bad_number:
            # An aligned load may hold a part of the block, so these are odd.
            offset = dice.choice([-1, -7, SIZE + 1, SIZE + 5, SIZE + 1 - width | 1])
        address = dice.choice([f"[rdi + {offset - moved}]", f"[rdi + rsi * 4 + {offset - moved - 8}]"])
        lines.append(instruction.format(address) + (" # bad" if number == bad_number else ""))
    return lines


@pytest.mark.parametrize("bad_round", [0, 2999], ids=["guarded", "pooled"])
def test_the_bad_one_of_accesses_that_share_a_test_is_named(bad_round, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dice, names = random.Random(bad_round), [f"f{number}" for number in range(FUNCTIONS)]
    lines = [".intel_syntax noprefix", ".text"]
    lines += [line for name in names for line in function(name, stretch_with_one_bad_access(dice))]
    lines += [".data", ".globl functions", f"functions: .quad {', '.join(names)}, 0"]
    (tmp_path / "functions.s").write_text("\n".join([*lines, '.section .note.GNU-stack, "", @progbits', ""]))
    (tmp_path / "driver.c").write_text(DRIVER)
    assert run(["cc", "-g", f"-DROUND={bad_round}", "driver.c", "functions.s", "-o", "main"]).status == 0
    findings = seamsan("./main", flags=["--keep-going"]).report["findings"]
    assert sorted(finding["stacks"]["access"][0]["line"] for finding in findings) == [
        number for number, line in enumerate(lines, 1) if line.endswith("# bad")
    ]
