"""Find files, plan partitions, and read every format into one kind of batch."""
