"""Runs a process under caps, so that a test of a limit fails without harming the machine."""

import resource

GIB = 1 << 30


def caps(memory=GIB, seconds=30, file_bytes=resource.RLIM_INFINITY, stack=8 << 20):
    """The options for `subprocess.run`. The seconds are processor time, so other work on the machine does not count."""

    def apply():
        limits = {"DATA": memory, "CPU": seconds, "FSIZE": file_bytes, "STACK": stack, "CORE": 0}
        for name, most in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

    return {"preexec_fn": apply}
