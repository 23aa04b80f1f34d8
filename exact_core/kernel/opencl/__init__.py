"""Layer networks on an OpenCL device, with the CPU's bits. `network.DeviceNetwork` is the entry."""
