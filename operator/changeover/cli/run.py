"""`changeover run`: the operator."""

from enum import StrEnum
from typing import Annotated

import typer

from changeover.api.names import DEFAULT_HELPER_IMAGE
from changeover.cli.errors import CommandError
from changeover.cli.options import Context, Kubeconfig


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace",
            "-n",
            envvar="CHANGEOVER_NAMESPACE",
            metavar="NAME",
            help="A namespace to watch. Repeatable, or separated by commas. The default is the context's.",
        ),
    ] = None,
    all_namespaces: Annotated[
        bool,
        typer.Option(
            "--all-namespaces", "-A", envvar="CHANGEOVER_ALL_NAMESPACES", help="Watch every namespace."
        ),
    ] = False,
    replace_on_security_context_change: Annotated[
        bool,
        typer.Option(
            envvar="CHANGEOVER_REPLACE_ON_SECURITY_CONTEXT_CHANGE",
            help="Replace process groups whose file identity has changed. Without it, changes are only reported.",
        ),
    ] = False,
    helper_image: Annotated[
        str,
        typer.Option(
            envvar="CHANGEOVER_HELPER_IMAGE", metavar="IMAGE", help="The busybox image that helpers run."
        ),
    ] = DEFAULT_HELPER_IMAGE,
    metrics_port: Annotated[
        int,
        typer.Option(
            envvar="CHANGEOVER_METRICS_PORT",
            min=0,
            max=65535,
            metavar="PORT",
            help="Where to serve /metrics. 0 is off.",
        ),
    ] = 0,
    health_port: Annotated[
        int,
        typer.Option(
            envvar="CHANGEOVER_HEALTH_PORT",
            min=0,
            max=65535,
            metavar="PORT",
            help="Where to serve /healthz and /readyz. 0 is off.",
        ),
    ] = 0,
    log_level: Annotated[
        LogLevel, typer.Option(envvar="CHANGEOVER_LOG_LEVEL", help="The lowest level to log.")
    ] = LogLevel.INFO,
    resync_seconds: Annotated[
        float,
        typer.Option(
            envvar="CHANGEOVER_RESYNC_SECONDS",
            min=0.1,
            metavar="SECONDS",
            help="How often to look for changes that the watches missed.",
        ),
    ] = 60,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run the operator."""
    import asyncio

    from changeover.runtime.process import run_operator
    from changeover.runtime.settings import Settings

    namespaces = tuple(dict.fromkeys(name for names in namespace or () for name in names.split(",") if name))
    if namespaces and all_namespaces:
        raise CommandError("--namespace and --all-namespaces contradict each other: drop one of the two.")
    settings = Settings(
        namespaces=namespaces,
        all_namespaces=all_namespaces,
        helper_image=helper_image,
        replace=replace_on_security_context_change,
        metrics_port=metrics_port,
        health_port=health_port,
        log_level=log_level,
        resync_seconds=resync_seconds,
        kubeconfig=kubeconfig,
        context=context,
    )
    asyncio.run(run_operator(settings))
