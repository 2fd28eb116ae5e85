"""What the writers of random assembly code share."""

import itertools
import random

FUNCTIONS = [f"f{number}" for number in range(40)]
# That of the block in which one access of each function goes astray.
BLOCK_SIZE = 200


class Writer:
    """A processor's subclass writes the parts. A function takes a block and a seed, and returns a hash of its work."""

    def __init__(self, seed):
        self.random, self.labels = random.Random(seed), itertools.count()

    def label(self):
        return f".L{next(self.labels)}"

    def block(self, is_leaf, depth):
        lines = []
        for _ in range(self.random.randint(1, 8)):
            end, kind = self.label(), self.random.random() if depth else 1
            if kind < 0.15:
                lines += [self.branch(end), *self.block(is_leaf, depth - 1), f"{end}:"]
            elif kind < 0.2:
                lines += self.loop(end)
            elif kind < 0.3:
                lines += self.switch(is_leaf, depth, end)
            else:
                lines.append(self.straight(is_leaf))
        return lines

    def file(self, functions):
        """The lines of a file with these functions, each a name and its lines, and a table of those in FUNCTIONS."""
        lines = [*self.PREAMBLE, ".text"]
        for name, body in functions:
            lines += [f".type {name}, @function", f"{name}:", ".cfi_startproc", *body, "ret", ".cfi_endproc"]
            lines.append(f".size {name}, . - {name}")
        lines += [".data", ".balign 8", "constant: .quad 77", ".globl functions"]
        return [*lines, f"functions: .quad {', '.join(FUNCTIONS)}, 0", '.section .note.GNU-stack, "", @progbits', ""]

    def program(self):
        return self.file([*self.HELPERS, *((name, self.function()) for name in FUNCTIONS)])

    def program_with_bad_accesses(self):
        """Each function is instructions without a jump between them. The line of its bad one ends in `BAD`."""
        return self.file((name, self.stretch_with_one_bad_access()) for name in FUNCTIONS)

    def offset(self, width, is_bad):
        # An aligned load may hold a part of the block, so these are odd.
        bad = [-1, -7, BLOCK_SIZE + 1, BLOCK_SIZE + 5, BLOCK_SIZE + 1 - width | 1]
        return self.random.choice(bad) if is_bad else self.random.randint(0, BLOCK_SIZE - width)


BAD = " /* bad */"
