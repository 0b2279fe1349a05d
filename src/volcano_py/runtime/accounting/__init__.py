"""Follows what runs, and writes the ledger, statements, budgets' status and jobs' attempts."""
