"""``report.html``: one page that shows a run, and needs no other file."""
