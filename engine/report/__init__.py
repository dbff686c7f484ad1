"""The report: what became of each problem, the gain, and the HTML page that shows them. See docs/report.md."""
