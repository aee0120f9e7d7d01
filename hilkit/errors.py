"""The two kinds of error that users are meant to see, each as one line."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The command line exits with status 2."""


class RunError(RuntimeError):
    """The input was sound but the job failed, as with a lost link. The command line exits with status 1."""
