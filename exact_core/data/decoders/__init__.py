"""Step 3: from a listing's arrays or files to images, and the shape and levels that suit them."""

from exact_core.data.conform import Decoded
from exact_core.data.decoders.arrays import decode_blocks
from exact_core.data.listing import Listing
from exact_core.data.options import ReadOptions


def decode(listing: Listing, options: ReadOptions) -> Decoded:
    if listing.blocks:
        return decode_blocks(listing, options)
    from exact_core.data.decoders.files import decode_files  # It brings in Pillow.

    return decode_files(listing, options)
