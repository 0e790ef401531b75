"""What a job was given, cut into the parts that its tasks read."""
