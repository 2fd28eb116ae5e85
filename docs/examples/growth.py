replies = {}
for request in range(20_000):
    replies[request] = bytes(2_000)
