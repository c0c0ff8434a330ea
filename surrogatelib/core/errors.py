"""The errors that a user can put right. The command line prints them and exits with status 2."""


class UserError(Exception):
    """Bad input. The message names the file, line and cause, where there is one."""


class MissingToolError(UserError):
    """A program that is needed is not installed. The message says how to get it."""
