"""`changeover run`: the operator."""

import os
import re
import signal
from functools import partial
from typing import Annotated, Any, Literal

import typer

from changeover.api.names import DEFAULT_HELPER_IMAGE
from changeover.cli.lean_import import import_operator
from changeover.cli.options import Context, Kubeconfig
from changeover.errors import ChangeoverError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_DNS_NAME = r"(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"

LogLevel = Literal["debug", "info", "warning", "error"]


def _setting(variable: str, text: str, *flags: str, **options: Any) -> Any:
    """An option that the environment variable CHANGEOVER_<variable> can set too."""
    return typer.Option(*flags, envvar=f"CHANGEOVER_{variable}", help=text, **options)


_name = partial(_setting, metavar="NAME")
_port = partial(_setting, metavar="PORT", min=0, max=65535)
_seconds = partial(_setting, metavar="SECONDS")


def run(
    namespace: Annotated[
        list[str] | None,
        _name(
            "NAMESPACE",
            "A namespace to watch. Repeatable, or separated by commas. The default is the context's.",
            "--namespace",
            "-n",
        ),
    ] = None,
    all_namespaces: Annotated[
        bool, _setting("ALL_NAMESPACES", "Watch every namespace.", "--all-namespaces", "-A")
    ] = False,
    replace_on_security_context_change: Annotated[
        bool,
        _setting(
            "REPLACE_ON_SECURITY_CONTEXT_CHANGE",
            "Replace process groups whose file identity has changed. Without it, that is only reported.",
        ),
    ] = False,
    replacement_selector: Annotated[
        str,
        _setting(
            "REPLACEMENT_SELECTOR",
            "Limit replacements to the clusters with these labels, as in kubectl: stage=canary.",
            metavar="SELECTOR",
        ),
    ] = "",
    config_map: Annotated[
        str,
        _name(
            "CONFIG_MAP", "A ConfigMap that sets the two options above and the log level, with no restart."
        ),
    ] = "",
    max_concurrent_replacements: Annotated[
        int | None,
        _setting(
            "MAX_CONCURRENT_REPLACEMENTS",
            "How many clusters may have a replacement in progress. The default is no limit.",
            metavar="N",
            min=1,
        ),
    ] = None,
    lease: Annotated[
        str, _name("LEASE", "Write only while holding this Lease. Without it, only one operator may run.")
    ] = "",
    lease_seconds: Annotated[
        int,
        _seconds(
            "LEASE_SECONDS",
            "How long a standby waits for a silent leader. Raise it for a slow API server.",
            min=3,
            max=3600,
        ),
    ] = 15,
    operator_namespace: Annotated[
        str,
        _name(
            "OPERATOR_NAMESPACE",
            "Where the Lease and the ConfigMap are. The default is the pod's or the context's.",
        ),
    ] = "",
    helper_image: Annotated[
        str, _setting("HELPER_IMAGE", "What helpers run: Changeover's image, or a busybox.", metavar="IMAGE")
    ] = DEFAULT_HELPER_IMAGE,
    metrics_port: Annotated[int, _port("METRICS_PORT", "Where to serve /metrics. 0 is off.")] = 0,
    health_port: Annotated[int, _port("HEALTH_PORT", "Where to serve /healthz and /readyz. 0 is off.")] = 0,
    log_level: Annotated[LogLevel, _setting("LOG_LEVEL", "The lowest level to log.")] = "info",
    resync_seconds: Annotated[
        float, _seconds("RESYNC_SECONDS", "How often to look for changes that the watches missed.", min=0.1)
    ] = 60,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run the operator."""
    # The imports take a while, and until the operator catches these itself it has nothing to clean up.
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))

    import_operator()
    import asyncio

    import uvloop

    from changeover.runtime.label_selector import read_selector
    from changeover.runtime.process import run_operator
    from changeover.runtime.settings import Settings

    namespaces = tuple(dict.fromkeys(name for names in namespace or () for name in names.split(",") if name))
    if namespaces and all_namespaces:
        raise ChangeoverError("--namespace and --all-namespaces contradict each other: drop one of the two.")
    _check_names("--namespace", _DNS_LABEL, *namespaces)
    _check_names("--operator-namespace", _DNS_LABEL, operator_namespace)
    _check_names("--lease", _DNS_NAME, lease)
    _check_names("--config-map", _DNS_NAME, config_map)
    if helper_image.split() != [helper_image]:
        raise ChangeoverError(
            f"--helper-image {helper_image!r} is not an image: name one, or drop the option."
        )
    try:
        read_selector(replacement_selector)
    except ValueError as error:
        raise ChangeoverError(f"--replacement-selector is not a label selector: {error}.") from error
    settings = Settings(
        namespaces=namespaces,
        all_namespaces=all_namespaces,
        helper_image=helper_image,
        replace=replace_on_security_context_change,
        replacement_selector=replacement_selector.strip(),
        max_concurrent_replacements=max_concurrent_replacements,
        operator_namespace=operator_namespace,
        lease=lease,
        lease_seconds=lease_seconds,
        config_map=config_map,
        metrics_port=metrics_port,
        health_port=health_port,
        log_level=log_level,
        resync_seconds=resync_seconds,
        kubeconfig=kubeconfig,
        context=context,
    )
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(run_operator(settings))
        # Python's exit brings back the default handlers, and a second signal would change the exit status.
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def _check_names(flag: str, pattern: str, *names: str) -> None:
    for name in names:
        if name and not re.fullmatch(pattern, name):
            raise ChangeoverError(
                f"{flag} {name!r} is not a valid name: use lower-case letters, digits and '-'."
            )
