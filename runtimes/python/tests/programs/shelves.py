"""Uses every function of `shelf.Shelf`, each with an object of its own."""

import shelf


def use():
    things = [bytearray(10) for _ in range(8)]
    it = shelf.Shelf(label=things[0])
    it.__init__(things[1])
    it.push(things[2])
    assert it[0] is things[2]
    it[0] = things[3]
    assert it.label is things[1]
    it += things[4]
    assert it != things[5] and str(it) and bytes(memoryview(it))
    it.inspect(thing=things[6])
    del it
    return sum(map(len, things))


for _ in range(20):
    use()
print("done")
