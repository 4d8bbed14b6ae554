"""The ledger of thinking blocks, and the verdict on each request. Start at `analysis`."""
