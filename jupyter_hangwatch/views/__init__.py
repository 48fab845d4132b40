"""A report as text, HTML and widgets."""
