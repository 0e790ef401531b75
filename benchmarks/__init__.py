"""Time streamnb beside other tools and against its own floors."""
