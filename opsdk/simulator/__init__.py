"""What a simulated device is made of. Vendors may use it to stand in for their own hardware.

```python
@opsdk.hookimpl
def opsdk_register(registry):
    registry.add_backend(SimulatedBackend("mydev", description="simulated MyDev"))
```
"""

from opsdk.simulator import library
from opsdk.simulator.backend import SimulatedBackend, SimulatedDevice
from opsdk.simulator.faults import fail

__all__ = ["SimulatedBackend", "SimulatedDevice", "fail", "library"]
