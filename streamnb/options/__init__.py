"""Every option, declared once for Python keywords, flags and TOML."""
