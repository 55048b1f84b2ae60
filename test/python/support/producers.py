"""Arrays that show nothing but DLPack."""


class Producer:
    """An array that shows nothing but DLPack."""

    def __init__(self, array, device_type=1):
        self.array, self.device_type = array, device_type

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.device_type, 0


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()
