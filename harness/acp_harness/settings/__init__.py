"""Every setting, declared once with its variable, type, default and meaning."""
