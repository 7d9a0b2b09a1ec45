"""Learning how a read picks, orders and pages its rows."""
