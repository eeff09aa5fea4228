"""The inference that only models saved in formats 1 and 2 need.

New models read none of it. It is frozen, and guarded by the stored results in the tests.
"""
