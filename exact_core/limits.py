"""Sizes past which input is refused before anything is allocated for it."""

MAX_SIDE = 1024
MAX_CHANNELS = 512
FEW_CHANNELS = 16  # Those of a multispectral image. A hyperspectral one has more.
MAX_CLASSES = 4096
MAX_TARGETS = 512  # Of one example, in regression or with several labels.
MAX_EXAMPLES = 10_000_000
MAX_PACK_BYTES = 4 << 30
MAX_VALUE = 1e38  # The difference of two values must fit single precision.
MAX_PRIVATE_SILO_BYTES = 500_000_000

MAX_NODES = 20_000
MAX_EDGES = 200_000
MAX_MAPS = MAX_CLASSES
MAX_LAYER_VALUES = 1 << 28
MAX_FILTER = 32
MAX_WEIGHTS = 16_000_000
MAX_MACS = MAX_WEIGHTS * MAX_SIDE**2  # What the other limits allow.
# A learned optimizer keeps some 80 floats for each weight, and a checkpoint must hold them.
MAX_LEARNED_WEIGHTS = 500_000

MAX_BATCH_SIZE = 65_536
MAX_THREADS = 256
USEFUL_THREADS = 8  # A batch has too little work to share among more.
MAX_EPOCHS = 100_000
MAX_TRAINING_BYTES = 16 << 30
TASK_GPU_BYTES = 1536 << 20  # What a BOINC task declares. Cards of 2 GB have that to spare.

MAX_DOCUMENT_BYTES = 1 << 30
