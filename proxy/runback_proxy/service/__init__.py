"""`runback serve`: a supervisor, its gateway workers and its recorder, each a process."""
