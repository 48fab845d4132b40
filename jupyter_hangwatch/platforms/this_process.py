"""What a platform does for the calling process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jupyter_hangwatch.platforms import IS_LINUX

if TYPE_CHECKING or IS_LINUX:
    from jupyter_hangwatch.platforms.linux.channels import (
        SEND_FLAGS,
        connect_locally,
        is_readable,
        join_from_kernel,
        join_from_watcher,
        listen_locally,
        peer_pid,
        temporary_folders,
        wait_for_socket,
    )
    from jupyter_hangwatch.platforms.linux.copies import (
        end_unless_renewed,
        mapped_path,
        read_kernels_memory,
        read_own_memory,
        volunteer_for_memory_kill,
    )
    from jupyter_hangwatch.platforms.linux.descriptors import (
        Descriptor,
        descriptor_path,
        inherited_file,
        memory_file,
        open_trusted,
        read_at,
    )
    from jupyter_hangwatch.platforms.linux.forking import Forker, run_in_fork
    from jupyter_hangwatch.platforms.linux.handlers import (
        accept_interrupts,
        block_signals,
        dump_stack_at_death,
        dump_stack_on_signal,
        free_signal,
        raise_in_main_thread,
    )
    from jupyter_hangwatch.platforms.linux.helpers import Supervisor, become_watcher, resume_if_stopped
    from jupyter_hangwatch.platforms.linux.landlock import forbid_writes
    from jupyter_hangwatch.platforms.linux.own import (
        become,
        clock,
        environ_address,
        main_thread_id,
        own_handle,
        uncollected_exit_code,
        working_directory,
    )
    from jupyter_hangwatch.platforms.linux.yama import allow_tracer
else:
    from jupyter_hangwatch.platforms.portable.channels import *  # noqa: F403
    from jupyter_hangwatch.platforms.portable.descriptors import *  # noqa: F403
    from jupyter_hangwatch.platforms.portable.handlers import *  # noqa: F403
    from jupyter_hangwatch.platforms.portable.helpers import *  # noqa: F403
    from jupyter_hangwatch.platforms.portable.own import *  # noqa: F403

FORKS = IS_LINUX  # Or else a rescue is saved by a thread of the kernel, which needs the GIL.
SIGNALS_THREADS = IS_LINUX  # Or else the kernel raises a force stop's signal itself, when it is asked to.
KEEPS_NATIVE_OUTPUT = IS_LINUX

__all__ = [
    "FORKS",
    "KEEPS_NATIVE_OUTPUT",
    "SEND_FLAGS",
    "SIGNALS_THREADS",
    "Descriptor",
    "Forker",
    "Supervisor",
    "accept_interrupts",
    "allow_tracer",
    "become",
    "become_watcher",
    "block_signals",
    "clock",
    "connect_locally",
    "descriptor_path",
    "dump_stack_at_death",
    "dump_stack_on_signal",
    "end_unless_renewed",
    "environ_address",
    "forbid_writes",
    "free_signal",
    "inherited_file",
    "is_readable",
    "join_from_kernel",
    "join_from_watcher",
    "listen_locally",
    "main_thread_id",
    "mapped_path",
    "memory_file",
    "open_trusted",
    "own_handle",
    "peer_pid",
    "raise_in_main_thread",
    "read_at",
    "read_kernels_memory",
    "read_own_memory",
    "resume_if_stopped",
    "run_in_fork",
    "temporary_folders",
    "uncollected_exit_code",
    "volunteer_for_memory_kill",
    "wait_for_socket",
    "working_directory",
]
