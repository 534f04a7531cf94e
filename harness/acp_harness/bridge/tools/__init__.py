"""The tools that the bridge itself runs in `proxy-exec` mode."""
