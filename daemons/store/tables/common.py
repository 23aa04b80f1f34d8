"""Tables that searches and federations share."""

from sqlalchemy import BigInteger, Column, Integer, String

from daemons.store.schema import Chunk, Digest, Name, table

# One row, which every writer on MySQL locks first.
write_lock = table("write_lock", Column("id", Integer, primary_key=True, autoincrement=False))

names = table(
    "names",
    Column("name", Name, primary_key=True),
    Column("kind", String(16), nullable=False),
)

blobs = table(
    "blobs",
    Column("digest", Digest, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("holders", Integer, nullable=False),
)

blob_chunks = table(
    "blob_chunks",
    Column("digest", Digest, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("content", Chunk, nullable=False),
)
