"""The client suite: cases that check a client command by acting as its agent."""
