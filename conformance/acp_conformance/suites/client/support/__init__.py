"""Support code for the client suite's cases. Each module imports only those listed after it.

case            declares a case as a pytest test
terminal        a command in the client's terminal; `terminal_stub` is the program that it runs
case_context    one attempt at a case
client_runner   starts the client, one process at a time, and remembers how it behaves
turn            the open turn in which a case sends its requests
client_process  one start of the client's command
stub_agent      the agent that the harness presents, up to the prompt
url_probe       a URL on loopback that records whether it was fetched

A one-shot client sends a single prompt, so the cases share one turn that is held open.
"""
