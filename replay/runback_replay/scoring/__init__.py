"""From verdicts to pass^k, its intervals, and the decision between two arms."""
