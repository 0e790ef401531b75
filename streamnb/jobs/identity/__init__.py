"""Tell which known content a file holds, and find that content again."""
