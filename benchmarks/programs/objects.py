"""Parses, walks and prints Python source: many small objects, some of them long-lived."""

import argparse
import ast
import inspect
import sys
from collections import Counter

source = inspect.getsource(argparse)
words: "Counter[str]" = Counter()
for _ in range(int(sys.argv[1])):
    tree = ast.parse(source)
    words.update(type(node).__name__ for node in ast.walk(tree))
    words.update(word.lower() for line in ast.unparse(tree).splitlines() for word in line.split())
print(len(words), words.most_common(3))
