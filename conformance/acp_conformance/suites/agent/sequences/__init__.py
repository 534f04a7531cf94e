"""Runs a sequence of actions on up to three sessions. Each module imports only those after it.

executor    performs each action, and checks the invariants after it
invariants  compares the agent's messages with the model
model       the transition table, and what has happened in each session
"""
