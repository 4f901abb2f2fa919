"""cuda-evidence on a machine with the GPU that GPU_DOUBLE describes, as `PRODUCT,ARCH,DRIVER`."""

import os

from harness.cli.main import main
from harness.machine.gpu import probe
from harness.machine.gpu.device import Gpu

if __name__ == "__main__":
    product, arch, driver = os.environ["GPU_DOUBLE"].split(",")
    gpu = Gpu(uuid="GPU-double", product=product, arch=arch, multiprocessors=40, driver=driver, driver_api="13.0")
    probe.find_gpus = lambda: [gpu]
    main()
