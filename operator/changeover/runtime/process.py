"""The operator as a process: starts its parts, and stops them cleanly on a signal."""

import asyncio
import signal

from changeover.kube.client import connect
from changeover.runtime.logs import configure_logs, log
from changeover.runtime.queue import WorkQueue
from changeover.runtime.reconciler import Reconciler
from changeover.runtime.resync import resync_periodically
from changeover.runtime.settings import Settings
from changeover.runtime.startup import check_access, own_service_account
from changeover.runtime.state import States
from changeover.runtime.watching import Watcher


async def run_operator(settings: Settings) -> None:
    configure_logs(settings.log_level)
    stop = asyncio.Event()

    def catch_signals() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async with connect(settings.kubeconfig, settings.context) as api:
        if not settings.all_namespaces:
            settings.namespaces = settings.namespaces or (api.namespace,)
        await check_access(api, settings)
        settings.service_account = await own_service_account(api)
        states, queue = States(), WorkQueue()
        watcher = Watcher(api, settings, states, queue.add)
        watcher.on_start = catch_signals
        reconciler = Reconciler(api, settings, states, queue.add)

        async def work() -> None:
            await watcher.listed()
            log.info(
                "Operator started",
                namespaces=settings.namespaces or "all",
                replaceOnSecurityContextChange=settings.replace,
            )
            await queue.run(reconciler.reconcile)

        async with asyncio.TaskGroup() as group:
            parts = (watcher.run(), work(), resync_periodically(api, settings, states, queue.add))
            tasks = [group.create_task(part) for part in parts]
            await stop.wait()
            # Any write may be the last, so there is nothing to drain.
            for task in tasks:
                task.cancel()
    log.info("Operator stopped")
