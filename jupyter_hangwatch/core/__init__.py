"""From evidence to a report. Pure: no clock, file, thread or process."""
