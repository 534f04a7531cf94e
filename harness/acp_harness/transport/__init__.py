"""Transports carry messages between a client and an agent. `base` defines their interface."""
