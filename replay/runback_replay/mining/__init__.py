"""From recorded traffic to a suite: jobs, briefs, prompts, the split, and what the tools do."""
