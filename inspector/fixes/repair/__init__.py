"""Makes one request body that can be sent now.

Its signatures are the real ones, so the past cannot be rewritten: each candidate is judged against
the ledger of the session as it was captured.
"""
