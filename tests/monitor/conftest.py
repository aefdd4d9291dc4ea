import pytest

from sidemeter import units
from sidemeter.config import load_config
from sidemeter.monitor.monitor import Monitor
from tests.staging import until


@pytest.fixture
async def start(home):
    """Starts real monitors in this process. Each keeps the alerts that it was told of in `told`."""
    started = []

    async def start(clock=units.now, debug_files=(), receiver=False):
        monitor = Monitor(home.places, load_config(home.places.config_file), debug_files, clock)
        monitor.told = []
        monitor.on_alert = monitor.told.append
        monitor.start()
        started.append(monitor)
        if receiver:
            monitor.collector.start_receiver()
            await until(lambda: len(monitor.collector.ports) == 2)
        await until(lambda: monitor.latest and monitor.latest.loading is None)
        return monitor

    yield start
    for monitor in started:
        await monitor.close()
