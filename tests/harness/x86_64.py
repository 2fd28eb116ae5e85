"""What the tests need to know of x86-64."""

from harness import random_code

BRANCH_PROTECTION = "-fcf-protection"

# The block is in rdi, an index in rsi, and the leaf's address in r12.
VALUES = ["rax", "rcx", "rdx", "r8", "r9", "r10", "r11"]
CONDITIONS = ["e", "ne", "b", "a", "l", "g", "s", "o", "p"]


class Writer(random_code.Writer):
    PREAMBLE = (".intel_syntax noprefix",)
    HELPERS = (
        ("leaf", ["add al, [rdi]"]),
        ("takes_flags", ["mov rdx, [rdi + 3]", "adc rax, rdx"]),
        ("gives_flags", ["cmp rax, rcx", "mov r8, [rdi + 5]"]),
    )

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

    def branch(self, target):
        return f"j{self.random.choice(CONDITIONS)} {target}"

    def loop(self, label):
        return ["mov ecx, 3", f"{label}: xchg [rdi + rcx], al", f"loop {label}"]

    def switch(self, is_leaf, depth, end):
        table, cases = self.label(), [self.label() for _ in range(8)]
        lines = [f"lea rbx, [rip + {table}]", "jmp [rbx + rsi * 8]"]
        lines += [".pushsection .data", f"{table}: .quad {', '.join(cases)}", ".popsection"]
        for case in cases:
            lines += [f"{case}:", *self.block(is_leaf, depth // 2), f"jmp {end}"]
        return [*lines, f"{end}:"]

    def function(self):
        is_leaf = self.random.random() < 0.4
        start = ["push rbx; push r12", "lea r12, [rip + leaf]; push r12", *(f"mov {it}, rsi" for it in VALUES)]
        start += [f"mov [rsp - {offset}], rsi" for offset in range(8, 136, 8) if is_leaf]
        start += [f"movq xmm{number}, rsi" for number in range(16)]
        start += ["shr rsi, 61; cmp rax, 5"]
        end = [f"adc rax, {it}; rol rax, 7" for it in VALUES]
        return [*start, *self.block(is_leaf, 2), *end, "pop r12; pop r12; pop rbx"]

    def stretch_with_one_bad_access(self):
        dice = self.random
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
            offset = self.offset(width, number == bad_number) - moved
            address = dice.choice([f"[rdi + {offset}]", f"[rdi + rsi * 4 + {offset - 8}]"])
            lines.append(instruction.format(address) + (random_code.BAD if number == bad_number else ""))
        return lines
