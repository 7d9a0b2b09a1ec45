"""`runback serve`: a supervisor, its gateway workers, its recorder and any tracer, each a process."""
