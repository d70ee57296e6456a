"""From a config object to a result, for the command line and for job files alike.

Errors here speak of flags; `messages.as_keys` rewords them for a job file.
"""
