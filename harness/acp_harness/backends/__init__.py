"""One turn interface over ACP agents, Cursor's print mode and Cursor's SDK."""
