"""What the tests need to know of AArch64."""

from harness import random_code

BRANCH_PROTECTION = "-mbranch-protection=standard"

# The block is in x0, an index in x1, and the leaf's address in x19. Every other scratch register holds a value.
VALUES = [f"x{number}" for number in range(2, 18)]
CONDITIONS = ["eq", "ne", "lo", "hi", "lt", "gt", "mi", "vs"]


class Writer(random_code.Writer):
    PREAMBLE = (".arch armv8.3-a",)
    HELPERS = (
        ("leaf", ["ldrb w2, [x0]", "add x16, x16, x2"]),
        ("takes_flags", ["ldur x3, [x0, 3]", "adc x2, x2, x3"]),
        ("gives_flags", ["cmp x2, x4", "ldur x17, [x0, 5]"]),
    )

    def straight(self, is_leaf):
        pick, offset = self.random.choice, self.random.randrange(0, 180)
        one, other, third = self.random.sample(VALUES, 3)
        aligned, vector, half = offset // 16 * 16, pick(range(29)), one.replace("x", "w")
        memory = pick([f"[x0, {offset}]", "[x0, x1, lsl 3]", "[x0, w1, sxtw]", "[x0, w1, uxtw 3]", "[x0]"])
        choices = [
            f"ldr {one}, {memory}",
            f"str {one}, {memory}",
            f"{pick(['ldrsh', 'strb', 'ldrb', 'str'])} {half}, [x0, {offset}]",
            f"{pick(['ldp', 'stp'])} {one}, {other}, [x0, {aligned}]",
            f"{pick(['ldr', 'str'])} q{vector}, [x0, {offset}]",
            f"{pick(['ld4', 'st4'])} {{v{vector}.4s - v{vector + 3}.4s}}, [x0]",
            f"{pick(['adds', 'adcs', 'sbc', 'eor', 'mul'])} {one}, {other}, {third}",
            f"madd {one}, {other}, {third}, {pick(VALUES)}",
            f"ccmp {one}, {other}, {pick(range(16))}, {pick(CONDITIONS)}",
            f"csel {one}, {other}, {third}, {pick(CONDITIONS)}",
            f"{pick([f'movk {one}, 77, lsl 16', f'bfi {one}, {other}, 5, 9', f'mov {half}, 5'])}",
            f"{pick([f'fmov {one}, d{vector}', f'dup v{vector}.2d, {one}', f'mov v{vector}.d[1], {one}'])}",
            f"{pick(['ldadd', 'swp', 'cas'])} {one}, {other}, [x0]",
            f"adrp {one}, constant; ldr {one}, [{one}, :lo12:constant]",
            f"ldr {one}, [x0, {offset}]!; str {other}, [x0], -{offset}",
            f"add {one}, x0, {offset}; ldr {one}, [{one}]; ldr {other}, [x0, 8]",
        ]
        calls = ["bl leaf", "blr x19", "bl leaf; ldr x5, [x0]; blr x19", "bl takes_flags", "bl gives_flags"]
        return pick(choices if is_leaf else choices + calls)

    def branch(self, target):
        pick = self.random.choice
        return pick([f"b.{pick(CONDITIONS)} ", f"cbz {pick(VALUES)}, ", f"tbnz {pick(VALUES)}, 3, "]) + target

    def loop(self, label):
        return [f"{label}: ldxr x2, [x0]", "add x2, x2, x4", "stxr w3, x2, [x0]", f"cbnz w3, {label}"]

    def switch(self, is_leaf, depth, end):
        """As GCC makes one, but the jump's register is still needed afterwards."""
        (table, base, *cases), target = (self.label() for _ in range(10)), self.random.choice(VALUES)
        lines = [f"adrp x20, {table}", f"add x20, x20, :lo12:{table}", "ldrh w20, [x20, w1, uxtw 1]"]
        lines += [f"adr x21, {base}", f"add {target}, x21, w20, sxth 2", f"br {target}", f"{base}:"]
        entries = ", ".join(f"({case} - {base}) / 4" for case in cases)
        lines += [".pushsection .rodata", ".balign 2", f"{table}: .hword {entries}", ".popsection"]
        for case in cases:
            lines += [f"{case}: sub {target}, {target}, x21", *self.block(is_leaf, depth // 2), f"b {end}"]
        return [*lines, f"{end}:"]

    def function(self):
        is_leaf = self.random.random() < 0.4
        start = ["paciasp", "stp x19, x30, [sp, -32]!", "stp x20, x21, [sp, 16]", "adrp x19, leaf"]
        start += ["add x19, x19, :lo12:leaf", *(f"mov {it}, x1" for it in VALUES)]
        start += [f"dup v{number}.2d, x1" for number in range(32)]
        start += ["lsr x1, x1, 61", "cmp x2, 5"]
        end = [f"adc x0, x{number}, {'x0' if number > 2 else 'xzr'}; ror x0, x0, 7" for number in range(2, 18)]
        end += ["ldp x20, x21, [sp, 16]", "ldp x19, x30, [sp], 32", "autiasp"]
        return [*start, *self.block(is_leaf, 2), *end]

    def stretch_with_one_bad_access(self):
        dice = self.random
        lines, moved, count = [], 0, dice.randint(2, 9)
        bad_number = dice.randrange(count)
        for number in range(count):
            width, register = dice.choice([(1, "b0"), (4, "w4"), (8, "x9"), (16, "q0")])
            offset = self.offset(width, number == bad_number)
            moves_base = dice.random() < 0.3
            lines += dice.choice([[], ["cmp x2, x3"], ["adc x5, x5, x5"]])
            mark = random_code.BAD if number == bad_number else ""
            lines.append(f"ldr {register}, [x0, {offset - moved}]{'!' if moves_base else ''}{mark}")
            moved = offset if moves_base else moved
        return lines
