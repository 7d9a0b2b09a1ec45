"""A suite as pytest tests. `runback.pytest_plugin` loads this only for a session that names a suite."""
