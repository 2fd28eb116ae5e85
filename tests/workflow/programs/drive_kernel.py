"""Runs its arguments as cells in the kernel "seamsan", and prints each one's status and output as JSON."""

import json
import sys

from jupyter_client.manager import KernelManager

manager = KernelManager(kernel_name="seamsan", ip="127.0.0.1")
manager.start_kernel()
client = manager.client()
client.wait_for_ready(60)


def run_cell(code):
    outputs = []

    def take(message):
        content = message["content"]
        outputs.extend([content.get("text", ""), "\n".join(content.get("traceback", []))])
        if content.get("text", "").startswith("interrupt me"):
            manager.interrupt_kernel()

    reply = client.execute_interactive(code, output_hook=take, timeout=60, stop_on_error=False)
    return reply["content"]["status"], "".join(outputs)


try:
    print(json.dumps([run_cell(code) for code in sys.argv[1:]]))
finally:
    client.stop_channels()
    manager.shutdown_kernel()
